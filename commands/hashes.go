package commands

import (
	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/decimal"
	"limitd/internal/sys"
)

var hashFamily = family{
	group: "hash", category: "hash", title: "Hashes",
	commands: []*command{
		{name: "hset", syntax: "key <field value> ...", arity: -4, keys: firstKey, flags: fastGrowth, run: setFields, summary: "Sets fields, and counts the new ones."},
		{name: "hmset", syntax: "key <field value> ...", arity: -4, keys: firstKey, flags: fastGrowth, run: setFields, summary: "Sets fields."},
		{name: "hsetnx", syntax: "key field value", arity: 4, keys: firstKey, flags: fastGrowth, run: as(engine.Hash, setFieldIfAbsent),
			summary: "Sets a field that does not exist."},
		{name: "hget", syntax: "key field", arity: 3, keys: firstKey, flags: fastRead, run: as(engine.Hash, getField), summary: "Gives a field."},
		{name: "hmget", syntax: "key field ...", arity: -3, keys: firstKey, flags: fastRead, run: as(engine.Hash, getFields), summary: "Gives several fields."},
		{name: "hgetall", syntax: "key", arity: 2, keys: firstKey, flags: reads, run: as(engine.Hash, listFields(true, true)),
			summary: "Gives all fields with their values."},
		{name: "hkeys", syntax: "key", arity: 2, keys: firstKey, flags: reads, run: as(engine.Hash, listFields(true, false)), summary: "Gives all fields' names."},
		{name: "hvals", syntax: "key", arity: 2, keys: firstKey, flags: reads, run: as(engine.Hash, listFields(false, true)), summary: "Gives all fields' values."},
		{name: "hdel", syntax: "key field ...", arity: -3, keys: firstKey, flags: fastWrite, run: as(engine.Hash, deleteNamed), summary: "Deletes fields."},
		{name: "hexists", syntax: "key field", arity: 3, keys: firstKey, flags: fastRead, run: as(engine.Hash, fieldExists), summary: "Says whether a field exists."},
		{name: "hlen", syntax: "key", arity: 2, keys: firstKey, flags: fastRead, run: as(engine.Hash, length), summary: "Counts the fields."},
		{name: "hstrlen", syntax: "key field", arity: 3, keys: firstKey, flags: fastRead, run: as(engine.Hash, fieldLength), summary: "Gives a field's length."},
		{name: "hincrby", syntax: "key field increment", arity: 4, keys: firstKey, flags: fastGrowth, run: incrementField, summary: "Adds an integer to a field."},
		{name: "hincrbyfloat", syntax: "key field increment", arity: 4, keys: firstKey, flags: fastGrowth, run: incrementFieldByFloat,
			summary: "Adds a float to a field."},
	},
}

func setField(it *engine.Item, name, value []byte) {
	it.Edit(&collection.Edit{Op: collection.Set, Entry: collection.Entry{Name: sys.String(name), Value: sys.String(value)}})
}

func setFields(c *call) error {
	if len(c.args)%2 != 0 {
		return wrongArity(c.command)
	}
	it, err := c.open(engine.Hash)
	if err != nil {
		return err
	}
	before := it.Len()
	for i := 2; i < len(c.args); i += 2 {
		setField(it, c.args[i], c.args[i+1])
	}
	if c.command.name == "hmset" {
		c.out.OK()
	} else {
		c.out.Int(int64(it.Len() - before))
	}
	it.Save()
	return nil
}

func setFieldIfAbsent(c *call, it *engine.Item) error {
	_, found := c.namedEntry(it)
	c.out.Int(oneIf(!found))
	if !found {
		setField(it, c.args[2], c.args[3])
		it.Save()
	}
	return nil
}

func getField(c *call, it *engine.Item) error {
	for _, name := range c.args[2:] {
		if e, found := it.Get(sys.String(name)); !found {
			c.out.Null()
		} else if err := c.admitReply(len(e.Value)); err != nil {
			return err
		} else if c.out.String(e.Value); c.replyTooLarge() {
			return errReplyTooLarge
		}
	}
	return nil
}

func getFields(c *call, it *engine.Item) error {
	c.out.Array(len(c.args) - 2)
	return getField(c, it)
}

func listFields(names, values bool) func(*call, *engine.Item) error {
	return func(c *call, it *engine.Item) error {
		if err := c.admitSpan(it, span{0, it.Len()}); err != nil {
			return err
		}
		if names && values {
			c.out.Map(it.Len())
		} else {
			c.out.Array(it.Len())
		}
		it.Range(0, it.Len(), func(e collection.Entry) bool {
			if names {
				c.out.String(e.Name)
			}
			if values {
				c.out.String(e.Value)
			}
			return true
		})
		return nil
	}
}

func fieldExists(c *call, it *engine.Item) error {
	_, found := c.namedEntry(it)
	c.out.Int(oneIf(found))
	return nil
}

func fieldLength(c *call, it *engine.Item) error {
	e, _ := c.namedEntry(it)
	c.out.Int(int64(len(e.Value)))
	return nil
}

// fieldOrZero opens the hash, and returns a copy of the field that the command names.
func (c *call) fieldOrZero() (*engine.Item, []byte, error) {
	it, err := c.open(engine.Hash)
	if err != nil {
		return nil, nil, err
	}
	e, found := c.namedEntry(it)
	if !found {
		e.Value = "0"
	}
	return it, append(c.digits[:0], e.Value...), nil
}

func incrementField(c *call) error {
	by, err := parseInt(c.args[3])
	if err != nil {
		return err
	}
	it, text, err := c.fieldOrZero()
	if err != nil {
		return err
	}
	n, err := parseInt(text)
	if err != nil {
		return replyError("ERR hash value is not an integer")
	}
	n, ok := addInts(n, by)
	if !ok {
		return errOverflow
	}
	setField(it, c.args[2], c.intText(n))
	it.Save()
	c.out.Int(n)
	return nil
}

func incrementFieldByFloat(c *call) error {
	it, text, openErr := c.fieldOrZero()
	sum, quick := decimal.AppendSum(c.digits[:0], sys.String(text), sys.String(c.args[3]))
	if !quick {
		by, ok := parseLongDouble(c.args[3])
		switch {
		case !ok:
			return errNotFloat
		case by.IsInf():
			return replyError("ERR value is NaN or Infinity")
		case openErr != nil:
			return openErr
		}
		n, ok := parseLongDouble(text)
		if !ok {
			return replyError("ERR hash value is not a float")
		}
		if n, ok = addLongDoubles(n, by); !ok {
			return errNotFinite
		}
		sum = formatLongDouble(n)
	}
	setField(it, c.args[2], sum)
	it.Save()
	c.out.Bulk(sum)
	return nil
}
