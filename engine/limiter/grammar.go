package limiter

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// Parse reads limit commands that are joined by AND. It reuses c.Terms, and
// allocates nothing for the usual spellings.
func (c *Call) Parse(args [][]byte) error {
	if err := c.parse(args, true); err != nil {
		return err
	}
	for i := range c.Terms {
		if t := &c.Terms[i]; t.Limit.HoldsLeases() {
			if c.Action == Refund {
				return errors.New("ACQUIRE takes no REFUND; end a lease with RELEASE key id")
			}
			if t.ID == nil && c.Action.NeedsLeaseID(t.Cost) {
				return ErrNoLeaseID
			}
		}
	}
	return nil
}

// ErrNoLeaseID is the error of a call that would take a lease without a name.
var ErrNoLeaseID = errors.New("ACQUIRE needs an ID to name its lease, such as ID job-17")

// NeedsLeaseID says whether the action takes a lease at that cost.
func (a Action) NeedsLeaseID(cost int64) bool { return cost > 0 && (a == Take || a == Force) }

// ParseLimits reads the limits of a policy: commands without their keys, joined
// by AND.
func ParseLimits(args [][]byte) ([]Term, error) {
	var c Call
	if err := c.parse(args, false); err != nil {
		return nil, err
	}
	if c.Action != Take {
		return nil, fmt.Errorf("%s belongs to a call, not to a policy's limit", actionWords[c.Action])
	}
	for i := range c.Terms {
		t := &c.Terms[i]
		if t.ID != nil {
			return nil, errors.New("ID belongs to a call, not to a policy's limit")
		}
		for j := range i {
			if t.Limit.SharesState(&c.Terms[j].Limit) {
				return nil, SameStateError(j+1, i+1)
			}
		}
	}
	return c.Terms, nil
}

// SameStateError is the error for two limits, at these positions, that would
// share one state.
func SameStateError(first, second int) error {
	return fmt.Errorf("limits %d and %d name the same state: the same key, algorithm and period; "+
		"give them different periods, such as 10/s and 1000/h", first, second)
}

func (c *Call) parse(args [][]byte, keyed bool) (err error) {
	c.Terms = c.Terms[:0]
	c.Action = Take
	for {
		if len(args) == 0 {
			return errors.New("a limit is missing at the end, such as THROTTLE or SLIDE")
		}
		if len(c.Terms) == MaxTerms {
			return fmt.Errorf("at most %d limits can be joined with AND", MaxTerms)
		}
		c.Terms = slices.Grow(c.Terms, 1)[:len(c.Terms)+1]
		t := &c.Terms[len(c.Terms)-1]
		t.Policy = nil
		t.ID = nil
		t.Cost = 1
		t.HasCost = false
		args, err = c.parseTerm(t, args, keyed)
		if err != nil || len(args) == 0 {
			return err
		}
		args = args[1:]
	}
}

// parseTerm reads one command, and returns the arguments from the next AND on.
func (c *Call) parseTerm(t *Term, args [][]byte, keyed bool) (rest [][]byte, err error) {
	// A word after the numbers that is no option may be the rest of a value, as in 1 hour.
	complete := keyed && (len(args) == 4 || len(args) > 4 && findOption(args[4]) != optionUnknown)
	if complete && c.recent.recall(args, &t.Limit) {
		t.Key, rest = args[1], args[4:]
		err = CheckKey(t.Key)
	} else {
		rest, err = t.parseFixed(args, keyed)
		if err == nil && complete && t.Policy == nil {
			c.recent.remember(args, &t.Limit)
		}
	}
	if err != nil || len(rest) == 0 && t.Limit.Calendar.Unit == NoCalendar {
		return nil, err
	}
	return c.parseOptions(t, rest)
}

// parseFixed reads a command up to its options.
func (t *Term) parseFixed(args [][]byte, keyed bool) (rest [][]byte, err error) {
	t.Limit = Limit{}
	c := policyCommand
	if !keyed || !IsWord(args[0], c.name) {
		i := slices.IndexFunc(spelled, func(d *description) bool { return IsWord(args[0], d.command.name) })
		if i < 0 {
			return nil, unknownCommand(args[0])
		}
		c = spelled[i].command
		t.Limit.Algorithm = spelled[i].number
	}
	rest = args[1:]
	if keyed && len(rest) > 0 {
		t.Key, rest = rest[0], rest[1:]
		if err := CheckKey(t.Key); err != nil {
			return nil, err
		}
	}
	if len(rest) == 0 || len(rest) == 1 && c != policyCommand {
		return nil, c.missingArguments(keyed)
	}
	if c == policyCommand {
		t.Policy = nonNil(rest[0])
		return rest[1:], nil
	}
	return t.Limit.parseNumbers(c, rest)
}

func nonNil(arg []byte) []byte {
	if arg == nil {
		return []byte{}
	}
	return arg
}

func (l *Limit) parseNumbers(c *command, args [][]byte) (rest [][]byte, err error) {
	if l.Max, err = ParseCount(c.maxName, args[0]); err != nil {
		return nil, err
	}
	text, rest := args[1], args[2:]
	if n := wordsThatContinue(text, rest); n > 0 {
		text, rest = bytes.Join(args[1:2+n], []byte(" ")), rest[n:]
	}
	*l, err = l.Algorithm.operations().parse(*l, text)
	return rest, err
}

// wordsThatContinue counts the arguments that belong to a value which was typed
// with spaces and without quotes, as in 100 per minute or 1 hour.
func wordsThatContinue(previous []byte, args [][]byte) (n int) {
	isPer := func(word []byte) bool { return IsWord(word, "per") || IsWord(word, "/") }
	for ; n < len(args) && findOption(args[n]) == optionUnknown; n++ {
		countsUnits := n > 0 && n+1 < len(args) && isUnit(previous) && isUnit(args[n+1])
		if !isPer(previous) && !isPer(args[n]) && !isUnit(args[n]) && !countsUnits {
			break
		}
		previous = args[n]
	}
	return n
}

var errLongKey = errors.New("it is longer than 4 KiB")

// CheckKey returns an error if key is too long for a limit.
func CheckKey(key []byte) error {
	if len(key) > MaxKeySize {
		return invalid("key", key, errLongKey)
	}
	return nil
}
