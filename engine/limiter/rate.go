package limiter

import (
	"errors"
	"fmt"
	"math"
)

var (
	errNotRate  = errors.New("not a rate")
	errZeroRate = errors.New("it must be above 0")
	errSlowRate = errors.New("one unit would take more than 100 years")
)

// parseRate reads a number per second, or a count and a duration.
func parseRate(text []byte) (Rate, Micros, error) {
	if n, ok := plainInteger(text); ok && n > 0 {
		return Rate{uint64(n), 1}, Second, nil
	}
	rate, period, err := readRate(text)
	if err != nil {
		err = fmt.Errorf("%w; use a number per second or count/duration, such as 10, 0.5 or 100/m", err)
		return Rate{}, 0, invalid("rate", text, err)
	}
	return rate, period, nil
}

func readRate(text []byte) (Rate, Micros, error) {
	number, afterNumber, ok := cutDecimal(text)
	if ok && len(afterNumber) == 0 {
		rate, err := perSecond(number)
		return rate, Second, err
	}
	word, duration := cutLetters(skipSpaces(afterNumber))
	switch {
	case ok && len(word) == 0 && len(duration) > 0 && duration[0] == '/':
		duration = duration[1:]
	case !ok || !IsWord(word, "per"):
		return Rate{}, 0, whyNotNumber(text, errNotRate)
	}
	count, err := number.count()
	if err != nil {
		return Rate{}, 0, fmt.Errorf("in its count, %w", err)
	}
	if count == 0 {
		return Rate{}, 0, errZeroRate
	}
	period, err := readDuration(skipSpaces(duration))
	if err != nil {
		return Rate{}, 0, fmt.Errorf("in its duration, %w", err)
	}
	return Rate{uint64(count), 1}, period, nil
}

// maxScale is the finest fraction of a unit per second that a bucket can count.
const maxScale = maxGrain / uint64(Second)

// perSecond takes a number exactly if it has at most 15 digits, 12 of them
// after the point. A longer one is a float that a program printed, and stands
// for the simplest fraction near it: 0.3333333333333333 is one third.
func perSecond(d decimal) (Rate, error) {
	value := d.float()
	switch {
	case d.digits == 0:
		return Rate{}, errZeroRate
	case value > MaxCount:
		return Rate{}, errTooLarge
	case value*float64(maxDrain/Second) < 0.5:
		return Rate{}, errSlowRate
	case d.exponent >= 0:
		return Rate{uint64(d.times(1)), 1}, nil
	case d.digits < 1e15 && d.exponent >= -12:
		scale := uint64(math.Pow10(-d.exponent))
		common := gcd(scale, d.digits)
		return Rate{d.digits / common, scale / common}, nil
	}
	return simplestFraction(value), nil
}

// simplestFraction expands value as a continued fraction until it is as close as
// a float can tell, or as fine as maxScale allows.
func simplestFraction(value float64) Rate {
	previous, best := Rate{0, 1}, Rate{1, 0}
	for x := value; ; {
		whole, part := math.Modf(x)
		if whole*float64(best.Scale)+float64(previous.Scale) > float64(maxScale) {
			return best
		}
		term := uint64(whole)
		previous, best = best, Rate{term*best.Units + previous.Units, term*best.Scale + previous.Scale}
		if math.Abs(float64(best.Units)/float64(best.Scale)-value) <= 1e-15*value {
			return best
		}
		x = 1 / part
	}
}
