package limiter

import (
	"bytes"
	"errors"
	"fmt"
)

var (
	errNotDuration = errors.New("not a duration")
	errUnknownUnit = errors.New("the units are ms, s, m, h, d and w")
	errCapitalM    = errors.New("a capital M could mean minute or month (write m for minutes, 30d for a month)")
	errMonth       = errors.New("a month has no fixed length (write 30d, or the bare word month in WINDOW)")
	errYear        = errors.New("a year has no fixed length (write 365d, or the bare word year in WINDOW)")
	errTooShort    = errors.New("it is below 1ms")
	errTooLong     = errors.New("it is above 3650d")
)

func readUnit(word []byte) (Micros, error) {
	if string(word) == "M" {
		return 0, errCapitalM
	}
	var buf [len("milliseconds") + 1]byte
	switch string(appendLower(buf[:0], word[:min(len(word), len(buf))])) {
	case "ms", "msec", "msecs", "millisecond", "milliseconds":
		return Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return Hour, nil
	case "d", "day", "days":
		return Day, nil
	case "w", "wk", "week", "weeks":
		return Week, nil
	case "mo", "mon", "month", "months":
		return 0, errMonth
	case "y", "yr", "year", "years":
		return 0, errYear
	}
	return 0, errUnknownUnit
}

// isUnit says whether word is meant as a unit, even one that is refused.
func isUnit(word []byte) bool {
	_, err := readUnit(word)
	return !errors.Is(err, errUnknownUnit)
}

func skipSpaces(text []byte) []byte { return bytes.TrimLeft(text, " ") }

func cutLetters(text []byte) (word, rest []byte) {
	i := 0
	for i < len(text) && isLetter(text[i]) {
		i++
	}
	return text[:i], text[i:]
}

// sumParts adds up a duration's parts, such as 1h and 30m. A number or a unit
// may stand alone only as the whole duration.
func sumParts(text []byte) (total Micros, err error) {
	for rest, first := text, true; first || len(rest) > 0; first = false {
		number, afterNumber, hasNumber := cutDecimal(rest)
		if hasNumber {
			rest = skipSpaces(afterNumber)
		} else {
			number = decimal{digits: 1}
		}
		var word []byte
		word, rest = cutLetters(rest)
		rest = skipSpaces(rest)
		if !hasNumber && len(word) == 0 {
			return 0, errNotDuration
		}
		unit := Second
		if len(word) > 0 {
			if unit, err = readUnit(word); err != nil {
				return 0, err
			}
		}
		if (!hasNumber || len(word) == 0) && (!first || len(rest) > 0) {
			return 0, errNotDuration
		}
		total = min(total+Micros(number.times(uint64(unit))), maxPeriod+1)
	}
	return total, nil
}

func readDuration(text []byte) (d Micros, err error) {
	if seconds, ok := plainInteger(text); ok {
		d = min(Micros(seconds), maxPeriod/Second+1) * Second
	} else if d, err = sumParts(text); err != nil {
		return 0, whyNotNumber(text, err)
	}
	switch {
	case d < minPeriod:
		return 0, errTooShort
	case d > maxPeriod:
		return 0, errTooLong
	}
	return d, nil
}

// ParseDuration reads a duration from 1 ms to 3,650 days, to the nearest
// microsecond. Its error calls the argument name.
func ParseDuration(name string, text []byte) (Micros, error) {
	d, err := readDuration(text)
	if err != nil {
		return 0, invalid(name, text, fmt.Errorf("%w; use seconds or a number with a unit, such as 60, 250ms or 1h30m", err))
	}
	return d, nil
}

func durationText(d Micros) string {
	for _, unit := range []struct {
		size Micros
		name string
	}{{Day, "d"}, {Hour, "h"}, {Minute, "m"}, {Second, "s"}, {Millisecond, "ms"}} {
		if d%unit.size == 0 {
			return fmt.Sprint(int64(d/unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%d.%06ds", d/Second, d%Second)
}
