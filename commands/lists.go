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
	if err := c.admitSpan(it, s); err != nil {
		c.fail(err)
		return
	}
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
	found := make([]int, 0, 8)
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
