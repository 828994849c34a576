package commands

import (
	"slices"

	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/sys"
)

// length is HLEN, ZCARD and LLEN.
func length(c *call, it *engine.Item) error {
	c.out.Int(int64(it.Len()))
	return nil
}

// deleteNamed is HDEL and ZREM.
func deleteNamed(c *call, it *engine.Item) error {
	before := it.Len()
	for _, name := range c.args[2:] {
		if _, found := it.Get(sys.String(name)); found {
			it.Edit(&collection.Edit{Op: collection.Delete, Entry: collection.Entry{Name: sys.String(name)}})
		}
	}
	c.out.Int(int64(before - it.Len()))
	it.Save()
	return nil
}

func (c *call) namedEntry(it *engine.Item) (collection.Entry, bool) {
	return it.Get(sys.String(c.args[2]))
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
	if start, err = parseInt(args[0]); err == nil {
		stop, err = parseInt(args[1])
	}
	return start, stop, err
}

// byPosition makes a command whose arguments are key, start and stop.
func byPosition(t engine.Type, run func(*call, *engine.Item, span)) func(*call) error {
	return func(c *call) error {
		start, stop, err := parsePositions(c.args[2:])
		if err != nil {
			return err
		}
		it, err := c.open(t)
		if err == nil {
			run(c, it, spanOf(start, stop, it.Len()))
		}
		return err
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
func (c *call) admitSpan(it *engine.Item, s span) error {
	const framing = 16
	if it.Large == nil {
		return nil
	}
	return c.admitReply(s.len() * (it.Large.PackedSize()/it.Len() + framing))
}

func (c *call) replyNames(it *engine.Item, s span, backwards bool) {
	each(it, s, backwards, func(e collection.Entry) bool {
		c.out.String(e.Name)
		return true
	})
}

// popCount reads the optional count of a command that pops.
func (c *call) popCount() (count int64, given bool, err error) {
	if len(c.args) == 2 {
		return 1, false, nil
	}
	count, err = parseInt(c.args[2])
	if err != nil || count < 0 {
		return 0, true, replyError("ERR value is out of range, must be positive")
	}
	return count, true, nil
}
