package commands

import (
	"math"
	"slices"

	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/sys"
)

var listFamily = family{
	group: "list", category: "list", title: "Lists",
	commands: []*command{
		{name: "lpush", syntax: "key element ...", arity: -3, keys: firstKey, flags: fastGrowth, run: as(engine.List, push(collection.PushFront)),
			summary: "Adds elements at the front."},
		{name: "rpush", syntax: "key element ...", arity: -3, keys: firstKey, flags: fastGrowth, run: as(engine.List, push(collection.PushBack)),
			summary: "Adds elements at the back."},
		{name: "lpop", syntax: "key [count]", arity: -2, keys: firstKey, flags: fastWrite, run: pop(false), summary: "Takes elements off the front."},
		{name: "rpop", syntax: "key [count]", arity: -2, keys: firstKey, flags: fastWrite, run: pop(true), summary: "Takes elements off the back."},
		{name: "llen", syntax: "key", arity: 2, keys: firstKey, flags: fastRead, run: as(engine.List, length), summary: "Counts the elements."},
		{name: "lindex", syntax: "key index", arity: 3, keys: firstKey, flags: fastRead, run: as(engine.List, elementAt), summary: "Gives an element."},
		{name: "lrange", syntax: "key start stop", arity: 4, keys: firstKey, flags: reads, run: byPosition(engine.List, elementRange),
			summary: "Gives a range of elements."},
		{name: "ltrim", syntax: "key start stop", arity: 4, keys: firstKey, flags: writes, run: byPosition(engine.List, trim), summary: "Keeps only a range."},
		{name: "lrem", syntax: "key count element", arity: 4, keys: firstKey, flags: writes, run: removeElements, summary: "Removes elements that are equal."},
	},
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

func (c *call) replyNames(it *engine.Item, s span, backwards bool) {
	each(it, s, backwards, func(e collection.Entry) bool {
		c.out.String(e.Name)
		return true
	})
}

func push(op collection.Op) func(*call, *engine.Item) error {
	return func(c *call, it *engine.Item) error {
		for _, element := range c.args[2:] {
			it.Edit(&collection.Edit{Op: op, Entry: collection.Entry{Name: sys.String(element)}})
		}
		c.out.Int(int64(it.Len()))
		it.Save()
		return nil
	}
}

// popCount reads the optional count of a command that pops.
func (c *call) popCount() (count int64, given bool, err error) {
	if len(c.args) == 2 {
		return 1, false, nil
	}
	if count, err = parseInt(c.args[2]); err != nil || count < 0 {
		return 0, true, replyError("ERR value is out of range, must be positive")
	}
	return count, true, nil
}

func pop(back bool) func(*call) error {
	return func(c *call) error {
		if len(c.args) > 3 {
			return wrongArity(c.command)
		}
		count, counted, err := c.popCount()
		if err != nil {
			return err
		}
		it, err := c.open(engine.List)
		if err != nil {
			return err
		}
		popped := endOf(it.Len(), count, back)
		switch {
		case it.Type == engine.None && counted:
			c.out.NullArray()
		case it.Type == engine.None:
			c.out.Null()
		case counted:
			c.out.Array(popped.len())
		}
		c.replyNames(it, popped, back)
		removeSpan(it, popped)
		it.Save()
		return nil
	}
}

func elementAt(c *call, it *engine.Item) error {
	index, err := parseInt(c.args[2])
	if err != nil && it.Type != engine.None {
		return err
	}
	if s := spanOf(index, index, it.Len()); s.len() == 0 {
		c.out.Null()
	} else {
		c.replyNames(it, s, false)
	}
	return nil
}

func elementRange(c *call, it *engine.Item, s span) {
	c.out.Array(s.len())
	c.replyNames(it, s, false)
}

func trim(c *call, it *engine.Item, kept span) {
	removeSpan(it, span{kept.to, it.Len()})
	removeSpan(it, span{0, kept.from})
	it.Save()
	c.out.OK()
}

func removeElements(c *call) error {
	count, err := parseInt(c.args[2])
	if err != nil {
		return err
	} else if count == math.MinInt64 {
		return errorf("ERR value is out of range, value must between %d and %d", -math.MaxInt64, math.MaxInt64)
	}
	it, err := c.open(engine.List)
	if err != nil {
		return err
	}
	var found []int
	position, step := 0, 1
	if count < 0 {
		position, step, count = it.Len()-1, -1, -count
	}
	each(it, span{0, it.Len()}, step < 0, func(e collection.Entry) bool {
		if e.Name == string(c.args[3]) {
			found = append(found, position)
		}
		position += step
		return count == 0 || int64(len(found)) < count
	})
	slices.Sort(found)
	for _, i := range slices.Backward(found) {
		removeSpan(it, span{i, i + 1})
	}
	it.Save()
	c.out.Int(int64(len(found)))
	return nil
}
