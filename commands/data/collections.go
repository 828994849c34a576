package data

import (
	"slices"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/sys"
)

// length is HLEN, ZCARD and LLEN.
func length(c *commands.Call, it *engine.Item) error {
	return c.Int(it.Len())
}

// deleteNamed is HDEL and ZREM.
func deleteNamed(c *commands.Call, it *engine.Item) error {
	before := it.Len()
	for _, name := range c.Args[2:] {
		if _, found := it.Get(sys.String(name)); found {
			it.Edit(&collection.Edit{Op: collection.Delete, Entry: collection.Entry{Name: sys.String(name)}})
		}
	}
	c.Out.Int(int64(before - it.Len()))
	it.Save()
	return nil
}

func namedEntry(c *commands.Call, it *engine.Item) (collection.Entry, bool) {
	return it.Get(sys.String(c.Args[2]))
}

// span is the positions from one up to another.
type span struct{ from, to int }

func (s span) len() int { return s.to - s.from }

// spanOf turns inclusive positions, which may count from the end, into a span within length.
func spanOf(start, stop int64, length int) span {
	if start < 0 {
		start = max(0, start+int64(length))
	}
	if stop < 0 {
		stop += int64(length)
	}
	if start > stop || start >= int64(length) {
		return span{}
	}
	return span{int(start), int(min(stop, int64(length)-1)) + 1}
}

func parsePositions(first, second []byte) (start, stop int64, err error) {
	if start, err = commands.ParseInt(first); err == nil {
		stop, err = commands.ParseInt(second)
	}
	return start, stop, err
}

// openSpan opens the first key, and finds the range from low to high in it.
func openSpan(c *commands.Call, t engine.Type, by boundKind, low, high []byte) (it *engine.Item, s span, err error) {
	var b bounds
	var start, stop int64
	if by == positionBounds {
		start, stop, err = parsePositions(low, high)
	} else {
		err = b.parse(by, low, high)
	}
	if err == nil {
		it, err = open(c, t)
	}
	switch {
	case err != nil:
		return nil, s, err
	case by == positionBounds:
		return it, spanOf(start, stop, it.Len()), nil
	}
	return it, b.spanIn(it), nil
}

// onSpan makes a command whose arguments are a key and the two ends of a range.
func onSpan(t engine.Type, by boundKind, run func(*commands.Call, *engine.Item, span) error) commands.Handler {
	return func(c *commands.Call) error {
		it, s, err := openSpan(c, t, by, c.Args[2], c.Args[3])
		if err != nil {
			return err
		}
		return run(c, it, s)
	}
}

// each visits the entries of a span, forwards or backwards, until visit returns false.
func each(it *engine.Item, s span, backwards bool, visit func(collection.Entry) bool) {
	if !backwards {
		it.Range(s.from, s.to, visit)
		return
	}
	var buf [32]collection.Entry
	for to := s.to; to > s.from; to -= len(buf) {
		entries := buf[:0]
		it.Range(max(s.from, to-len(buf)), to, func(e collection.Entry) bool {
			entries = append(entries, e)
			return true
		})
		for _, e := range slices.Backward(entries) {
			if !visit(e) {
				return
			}
		}
	}
}

func removeSpan(it *engine.Item, s span) {
	if s.len() > 0 {
		it.Edit(&collection.Edit{Op: collection.RemoveRange, From: s.from, To: s.to})
	}
}

// admitSpan is AdmitReply for that many entries of the usual size.
func admitSpan(c *commands.Call, it *engine.Item, s span) error {
	const framing = 16
	if it.Large == nil {
		return nil
	}
	return c.AdmitReply(s.len() * (it.Large.PackedSize()/it.Len() + framing))
}

func replyNames(c *commands.Call, it *engine.Item, s span, backwards bool) {
	each(it, s, backwards, func(e collection.Entry) bool {
		c.Out.String(e.Name)
		return true
	})
}

// openEnd opens the first key for a command that pops, and finds as many entries at one end as its optional count says.
func openEnd(c *commands.Call, t engine.Type, back bool) (it *engine.Item, s span, err error) {
	count := int64(1)
	if len(c.Args) > 2 {
		count, err = commands.ParseInt(c.Args[2])
		if err != nil || count < 0 {
			return nil, s, commands.Error("ERR value is out of range, must be positive")
		}
	}
	if it, err = open(c, t); err != nil {
		return nil, s, err
	}
	n := int(min(count, int64(it.Len())))
	if back {
		return it, span{it.Len() - n, it.Len()}, nil
	}
	return it, span{0, n}, nil
}
