package data

import (
	"math"
	"slices"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/sys"
)

var listFamily = &commands.Family{
	Group: "list", Category: "list", Title: "Lists",
	Commands: []*commands.Command{
		keyed("lpush", "key element ...", fastGrowth, as(engine.List, push(collection.PushFront)), "Adds elements at the front."),
		keyed("rpush", "key element ...", fastGrowth, as(engine.List, push(collection.PushBack)), "Adds elements at the back."),
		keyed("lpop", "key [count]", fastWrite, pop(false), "Takes elements off the front."),
		keyed("rpop", "key [count]", fastWrite, pop(true), "Takes elements off the back."),
		keyed("llen", "key", fastRead, as(engine.List, length), "Counts the elements."),
		keyed("lindex", "key index", fastRead, as(engine.List, elementAt), "Gives an element."),
		keyed("lrange", "key start stop", commands.Reads, onSpan(engine.List, positionBounds, elementRange), "Gives a range of elements."),
		keyed("ltrim", "key start stop", commands.Writes, onSpan(engine.List, positionBounds, trim), "Keeps only a range."),
		keyed("lrem", "key count element", commands.Writes, removeElements, "Removes elements that are equal."),
	},
}

func push(op collection.Op) func(*commands.Call, *engine.Item) error {
	return func(c *commands.Call, it *engine.Item) error {
		for _, element := range c.Args[2:] {
			it.Edit(&collection.Edit{Op: op, Entry: collection.Entry{Name: sys.String(element)}})
		}
		c.Out.Int(int64(it.Len()))
		it.Save()
		return nil
	}
}

func pop(back bool) commands.Handler {
	return func(c *commands.Call) error {
		if len(c.Args) > 3 {
			return commands.WrongArity(c.Command)
		}
		it, popped, err := openEnd(c, engine.List, back)
		if err != nil {
			return err
		}
		counted := len(c.Args) > 2
		switch {
		case it.Type == engine.None && counted:
			c.Out.NullArray()
		case it.Type == engine.None:
			c.Out.Null()
		case counted:
			c.Out.Array(popped.len())
		}
		replyNames(c, it, popped, back)
		removeSpan(it, popped)
		it.Save()
		return nil
	}
}

func elementAt(c *commands.Call, it *engine.Item) error {
	index, err := commands.ParseInt(c.Args[2])
	if err != nil && it.Type != engine.None {
		return err
	}
	s := spanOf(index, index, it.Len())
	if s.len() == 0 {
		return c.Reply(nil)
	}
	if err := admitSpan(c, it, s); err != nil {
		return err
	}
	replyNames(c, it, s, false)
	return nil
}

func elementRange(c *commands.Call, it *engine.Item, s span) error {
	if err := admitSpan(c, it, s); err != nil {
		return err
	}
	c.Out.Array(s.len())
	replyNames(c, it, s, false)
	return nil
}

func trim(c *commands.Call, it *engine.Item, kept span) error {
	removeSpan(it, span{kept.to, it.Len()})
	removeSpan(it, span{0, kept.from})
	it.Save()
	return c.OK()
}

func removeElements(c *commands.Call) error {
	count, err := commands.ParseInt(c.Args[2])
	if err != nil {
		return err
	} else if count == math.MinInt64 {
		return commands.Errorf("ERR value is out of range, value must between %d and %d", -math.MaxInt64, math.MaxInt64)
	}
	it, err := open(c, engine.List)
	if err != nil {
		return err
	}
	found := make([]int, 0, 8)
	position, step := 0, 1
	if count < 0 {
		position, step, count = it.Len()-1, -1, -count
	}
	each(it, span{0, it.Len()}, step < 0, func(e collection.Entry) bool {
		if e.Name == string(c.Args[3]) {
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
	return c.Int(len(found))
}
