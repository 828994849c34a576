package data

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"

	"limitd/commands"
	"limitd/engine"
	"limitd/internal/decimal"
	"limitd/internal/sys"
)

// boundKind is how the ends of a range of a sorted set are stated.
type boundKind uint8

const (
	positionBounds boundKind = iota
	scoreBounds
	nameBounds
)

// bound is one end of a range of scores or of names.
type bound struct {
	kind  boundKind
	open  bool
	score float64
	name  string
	// beyond is -1 or 1 for an end below or above all names.
	beyond int
}

func (b *bound) parse(kind boundKind, arg []byte) (ok bool) {
	b.kind, b.open = kind, len(arg) > 0 && arg[0] == '('
	if kind == scoreBounds {
		b.score, ok = parseScoreBound(arg[commands.OneIf(b.open):])
		return ok
	}
	if string(arg) == "-" || string(arg) == "+" {
		b.beyond = int(2*commands.OneIf(arg[0] == '+') - 1)
		return true
	}
	if b.open || len(arg) > 0 && arg[0] == '[' {
		b.name = sys.String(arg[1:])
		return true
	}
	return false
}

// parseScoreBound is laxer than parseDouble, as in Redis: nothing is 0, and too much is infinite.
func parseScoreBound(arg []byte) (float64, bool) {
	if n, err := commands.ParseInt(arg); err == nil || len(arg) == 0 {
		return float64(n), true
	}
	switch string(arg) {
	case "-inf":
		return math.Inf(-1), true
	case "+inf":
		return math.Inf(1), true
	}
	if n, ok := decimal.Parse(sys.String(arg)); ok {
		return n, true
	}
	n, err := strconv.ParseFloat(cSyntax(bytes.TrimLeft(arg, " \t\r\n")), 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// countUpTo returns the number of members below b, and if asked those at it too.
func (b *bound) countUpTo(it *engine.Item, inclusive bool) int {
	switch {
	case b.kind == nameBounds:
		return it.Search(func(name string) bool {
			return cmp.Or(-b.beyond, strings.Compare(name, b.name)) >= int(commands.OneIf(inclusive))
		})
	case !inclusive:
		return it.CountBelow(b.score)
	case math.IsInf(b.score, 1):
		return it.Len()
	}
	return it.CountBelow(math.Nextafter(b.score, math.Inf(1)))
}

// bounds is both ends of a range.
type bounds struct{ low, high bound }

func (b *bounds) parse(kind boundKind, low, high []byte) error {
	switch {
	case b.low.parse(kind, low) && b.high.parse(kind, high):
		return nil
	case kind == scoreBounds:
		return commands.Error("ERR min or max is not a float")
	}
	return commands.Error("ERR min or max not valid string range item")
}

func (b *bounds) spanIn(it *engine.Item) span {
	from, to := b.low.countUpTo(it, b.low.open), b.high.countUpTo(it, !b.high.open)
	return span{from, max(from, to)}
}

// rangeQuery is ZRANGE or one of its older forms.
type rangeQuery struct {
	by                   boundKind
	reversed, withScores bool
	// chooses says that the command takes BYSCORE, BYLEX and REV.
	chooses       bool
	offset, count int64
}

func (q *rangeQuery) parseOptions(args [][]byte) (err error) {
	for q.count = -1; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case commands.Is(args[0], "withscores"):
			q.withScores = true
		case commands.Is(args[0], "limit") && len(args) > 2:
			q.offset, q.count, err = parsePositions(args[1], args[2])
			args = args[2:]
		case q.chooses && !q.reversed && commands.Is(args[0], "rev"):
			q.reversed = true
		case q.chooses && q.by == positionBounds && commands.Is(args[0], "byscore"):
			q.by = scoreBounds
		case q.chooses && q.by == positionBounds && commands.Is(args[0], "bylex"):
			q.by = nameBounds
		default:
			return commands.ErrSyntax
		}
	}
	switch {
	case err == nil && q.count != -1 && q.by == positionBounds:
		return commands.Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case err == nil && q.withScores && q.by == nameBounds:
		return commands.Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return err
}

// within returns the part of s that positions stand for, which count from its top if the query is reversed.
func (q *rangeQuery) within(s, positions span) span {
	if q.reversed {
		return span{s.to - positions.to, s.to - positions.from}
	}
	return span{s.from + positions.from, s.from + positions.to}
}

func (q *rangeQuery) limit(s span) span {
	if q.offset < 0 || q.offset >= int64(s.len()) {
		return span{}
	}
	positions := span{int(q.offset), s.len()}
	if q.count >= 0 && q.count < int64(positions.len()) {
		positions.to = positions.from + int(q.count)
	}
	return q.within(s, positions)
}

func (q *rangeQuery) find(c *commands.Call) (*engine.Item, span, error) {
	low, high := c.Args[2], c.Args[3]
	if q.reversed && q.by != positionBounds {
		low, high = high, low
	}
	it, s, err := openSpan(c, engine.SortedSet, q.by, low, high)
	switch {
	case err != nil:
		return nil, s, err
	case q.by == positionBounds:
		return it, q.within(span{0, it.Len()}, s), nil
	}
	return it, q.limit(s), nil
}

func memberRange(base rangeQuery) commands.Handler {
	return func(c *commands.Call) error {
		q := base
		if err := q.parseOptions(c.Args[4:]); err != nil {
			return err
		}
		it, s, err := q.find(c)
		if err == nil {
			err = admitSpan(c, it, s)
		}
		switch {
		case err != nil:
			return err
		case q.withScores:
			replyScored(c, it, s, q.reversed, c.Out.RESP3)
		default:
			c.Out.Array(s.len())
			replyNames(c, it, s, q.reversed)
		}
		return nil
	}
}
