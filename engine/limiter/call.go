package limiter

import "encoding/binary"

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
	// HasCost says that Cost was given and is not the default.
	HasCost bool
}

// Call is one or more limit commands that are decided together.
type Call struct {
	Terms  []Term
	Action Action

	recent recentLimits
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
			dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
		}
		l := &t.Limit
		for _, n := range [...]uint64{uint64(t.Cost), uint64(l.Max), uint64(l.Period), l.Rate.Units, l.Rate.Scale} {
			dst = binary.AppendUvarint(dst, n)
		}
		dst = l.AppendIdentity(dst, "")
	}
	return dst
}

// ParseCanonical reads what AppendCanonical wrote, and points into it.
func (c *Call) ParseCanonical(b []byte) (err error) {
	c.Terms, c.Action, b = c.Terms[:0], Action(b[0]), b[1:]
	number := func() uint64 {
		n, size := binary.Uvarint(b)
		b = b[size:]
		return n
	}
	text := func() (t []byte) {
		if n := number(); n > 0 {
			t, b = b[:n], b[n:]
		}
		return t
	}
	for len(b) > 0 && err == nil {
		t := Term{Key: text(), Policy: text(), ID: text(), Cost: int64(number())}
		limit, period, rate := int64(number()), Micros(number()), Rate{number(), number()}
		t.Limit, _, b, err = ParseIdentity(b)
		t.Limit.Max, t.Limit.Period, t.Limit.Rate = limit, period, rate
		c.Terms = append(c.Terms, t)
	}
	return err
}
