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
	c.Out.Int(int64(it.Len()))
	return nil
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

// endOf returns up to count positions at one end.
func endOf(length int, count int64, back bool) span {
	n := int(min(count, int64(length)))
	if back {
		return span{length - n, length}
	}
	return span{0, n}
}

func parsePositions(args [][]byte) (start, stop int64, err error) {
	if start, err = commands.ParseInt(args[0]); err == nil {
		stop, err = commands.ParseInt(args[1])
	}
	return start, stop, err
}

// spanHandler runs a command on a range of a collection.
type spanHandler func(*commands.Call, *engine.Item, span) error

// byPosition makes a command whose arguments are key, start and stop.
func byPosition(t engine.Type, run spanHandler) commands.Handler {
	return func(c *commands.Call) error {
		start, stop, err := parsePositions(c.Args[2:])
		if err != nil {
			return err
		}
		it, err := open(c, t)
		if err != nil {
			return err
		}
		return run(c, it, spanOf(start, stop, it.Len()))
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

// admitSpan is admitReply for that many entries of the usual size.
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

// popCount reads the optional count of a command that pops.
func popCount(c *commands.Call) (count int64, given bool, err error) {
	if len(c.Args) == 2 {
		return 1, false, nil
	}
	count, err = commands.ParseInt(c.Args[2])
	if err != nil || count < 0 {
		return 0, true, commands.Error("ERR value is out of range, must be positive")
	}
	return count, true, nil
}
