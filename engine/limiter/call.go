package limiter

import (
	"encoding/binary"

	"limitd/internal/wire"
)

// Limits on the size of a call.
const (
	MaxKeySize = 4 << 10
	MaxIDSize  = 128
	// MaxTerms is how many limit commands AND can join.
	MaxTerms = 16
)

// Action is what a call does to all of its limits.
type Action uint8

// The actions.
const (
	// Take charges every limit if all of them pass, and otherwise none.
	Take Action = iota
	// Peek answers as Take would, and changes nothing.
	Peek
	// Force charges every limit, also past its maximum.
	Force
	// Refund gives the cost back.
	Refund
	// Clear resets the states.
	Clear
	// Release ends a lease in whichever of a key's limits holds it. It is no word of the grammar: SetRelease makes its calls.
	Release
)

var actionWords = [...]string{Take: "", Peek: "PEEK", Force: "FORCE", Refund: "REFUND", Clear: "CLEAR"}

// Term is one limit command of a call. Its slices point into the arguments.
type Term struct {
	Key []byte
	// Policy names the limits of a LIMIT command. If it is nil, Limit applies.
	Policy []byte
	// ID is nil if none was given.
	ID    []byte
	Limit Limit
	Cost  int64
	// HasCost says that the command gave a COST. Otherwise Cost is 1.
	HasCost bool
}

// Call is one or more limit commands that are decided together.
type Call struct {
	Terms  []Term
	Action Action

	recent recentLimits
}

// SetRelease makes c the call for RELEASE key id. Its one term has no limit and no policy.
func (c *Call) SetRelease(key, id []byte) {
	c.Terms = append(c.Terms[:0], Term{Key: key, ID: id})
	c.Action = Release
}

// IsChain says whether the reply names the deciding limit by its position.
func (c *Call) IsChain() bool { return len(c.Terms) > 1 || c.Terms[0].Policy != nil }

// AppendCanonical appends bytes that are equal for two calls exactly if they have the
// same keys, limits, costs, action and ids, however these were spelled.
func (c *Call) AppendCanonical(dst []byte) []byte {
	dst = append(dst, byte(c.Action))
	for i := range c.Terms {
		t := &c.Terms[i]
		for _, text := range [...][]byte{t.Key, t.Policy, t.ID} {
			dst = wire.AppendField(dst, text)
		}
		l := &t.Limit
		for _, n := range [...]uint64{uint64(t.Cost), uint64(l.Max), uint64(l.Period), l.Rate.Units, l.Rate.Scale} {
			dst = binary.AppendUvarint(dst, n)
		}
		dst = l.AppendIdentity(dst, "")
	}
	return dst
}

// ParseCanonical reads what AppendCanonical wrote, and points into it. It takes only a call that can be decided.
func (c *Call) ParseCanonical(b []byte) error {
	r := wire.NewReader(b)
	for c.Terms, c.Action = c.Terms[:0], Action(r.Byte()); r.More(); {
		t := Term{Key: r.Field(), Policy: r.Field(), ID: r.Field(), Cost: int64(r.Uvarint())}
		limit, period, rate := int64(r.Uvarint()), Micros(r.Uvarint()), Rate{r.Uvarint(), r.Uvarint()}
		if _, err := t.Limit.readIdentity(&r); err != nil {
			return err
		}
		t.Limit.Max, t.Limit.Period, t.Limit.Rate = limit, period, rate
		if len(t.ID) == 0 {
			t.ID = nil
		}
		// It is the want of a limit that marks a policy, whose name may be empty.
		switch hasLimit := t.Limit != (Limit{}); {
		case c.Action == Release:
			r.Require(!hasLimit && len(t.Policy) == 0 && t.ID != nil && t.Cost == 0 && len(c.Terms) == 0)
			t.Policy = nil
		case hasLimit:
			r.Require(len(t.Policy) == 0 && t.Limit.isValid())
			t.Policy = nil
		}
		r.Require(len(t.Key) <= MaxKeySize && len(t.ID) <= MaxIDSize && uint64(t.Cost) <= MaxCount && len(c.Terms) < MaxTerms)
		c.Terms = append(c.Terms, t)
	}
	if !r.OK() || len(c.Terms) == 0 || c.Action > Release {
		return ErrMalformed
	}
	return nil
}
