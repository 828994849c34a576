package limiter

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// option is a word that can follow the fixed arguments. The first ones equal
// their Action.
type option uint8

const (
	optionUnknown option = iota
	optionPeek
	optionForce
	optionRefund
	optionClear
	optionAnd
	optionCost
	optionID
	optionBuckets
	optionZone
	optionFrom
)

var options = [...]struct{ word, example string }{
	optionPeek:    {word: "peek"},
	optionForce:   {word: "force"},
	optionRefund:  {word: "refund"},
	optionClear:   {word: "clear"},
	optionAnd:     {word: "and"},
	optionCost:    {"cost", "COST 5"},
	optionID:      {"id", "ID req-17"},
	optionBuckets: {"buckets", "BUCKETS 10"},
	optionZone:    {"tz", "TZ Europe/Paris"},
	optionFrom:    {"from", "FROM 2027-01-31"},
}

func findOption(arg []byte) option {
	for o := optionPeek; o <= optionFrom; o++ {
		if IsWord(arg, options[o].word) {
			return o
		}
	}
	return optionUnknown
}

// alignment holds TZ and FROM until all of a term's options are read.
type alignment struct {
	zone *time.Location
	from time.Time
}

func (c *Call) parseOptions(t *Term, args [][]byte) (rest [][]byte, err error) {
	align := alignment{time.UTC, defaultFrom}
	var seen [len(options)]bool
	for len(args) > 0 {
		o := findOption(args[0])
		if o == optionAnd {
			break
		}
		switch {
		case o == optionUnknown:
			return nil, fmt.Errorf("unknown option %s; the options are %s", Quote(args[0]), t.optionList())
		case o <= optionClear:
			if c.Action != Take && c.Action != Action(o) {
				return nil, fmt.Errorf("%s and %s exclude each other", actionWords[c.Action], actionWords[o])
			}
			c.Action = Action(o)
			args = args[1:]
			continue
		case seen[o]:
			return nil, fmt.Errorf("%s is given twice for one limit", bytes.ToUpper(args[0]))
		case len(args) == 1:
			return nil, fmt.Errorf("%s needs a value, such as %s", bytes.ToUpper(args[0]), options[o].example)
		}
		if err := t.setOption(o, args[1], &align); err != nil {
			return nil, err
		}
		seen[o] = true
		args = args[2:]
	}
	if c := &t.Limit.Calendar; c.Unit == CalendarDay && align.zone == time.UTC {
		*c = Calendar{} // the same windows as 1d, so the same state
	} else if c.Unit != NoCalendar {
		*c = newCalendar(c.Unit, align.zone, align.from)
	}
	return args, nil
}

func (t *Term) optionList() string {
	own := t.Limit.Algorithm.traits().command.options
	return strings.Join(append(slices.Clip(own), "COST n, ID id, PEEK, FORCE, REFUND, CLEAR and AND"), ", ")
}

func (t *Term) setOption(o option, value []byte, align *alignment) (err error) {
	l := &t.Limit
	switch o {
	case optionCost:
		t.HasCost = true
		t.Cost, err = ParseCount("cost", value)
		if errors.Is(err, errNegative) {
			err = invalid("cost", value, errors.New("it is negative; to give units back use REFUND, as in COST 5 REFUND"))
		}
	case optionID:
		t.ID = value
		err = CheckID(value)
	case optionBuckets:
		if l.Algorithm != SlidingLog {
			return errors.New("BUCKETS goes with SLIDE only")
		}
		n, cause := readCount(value)
		if cause != nil || n < 1 || n > MaxBuckets {
			return invalid("buckets", value, errors.New("use a whole number from 1 to 100, such as 10"))
		}
		l.Algorithm = SlidingCounter
		l.Buckets = uint8(n)
	case optionZone:
		if l.Calendar.Unit == NoCalendar {
			return errors.New("TZ goes only with WINDOW and one of the bare words day, week, month and year")
		}
		if align.zone, err = loadZone(value); err != nil {
			err = invalid("time zone", value, err)
		}
	case optionFrom:
		if l.Calendar.Unit < CalendarWeek {
			return errors.New("FROM goes only with WINDOW and one of the bare words week, month and year")
		}
		if align.from, err = time.Parse(time.DateOnly, string(value)); err != nil {
			err = invalid("date", value, errors.New("use a real day as YYYY-MM-DD, such as 2027-01-31"))
		}
	}
	return err
}

// CheckID returns an error unless id has 1 to MaxIDSize bytes.
func CheckID(id []byte) error {
	if len(id) == 0 || len(id) > MaxIDSize {
		return invalid("id", id, errors.New("use 1 to 128 bytes, such as req-17"))
	}
	return nil
}
