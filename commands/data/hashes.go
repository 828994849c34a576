package data

import (
	"limitd/commands"
	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/decimal"
	"limitd/internal/sys"
)

var hashFamily = &commands.Family{
	Group: "hash", Category: "hash", Title: "Hashes",
	Commands: []*commands.Command{
		{Name: "hset", Syntax: "key <field value> ...", Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: setFields, Summary: "Sets fields, and counts the new ones."},
		{Name: "hmset", Syntax: "key <field value> ...", Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: setFields, Summary: "Sets fields."},
		{Name: "hsetnx", Syntax: "key field value", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: as(engine.Hash, setFieldIfAbsent),
			Summary: "Sets a field that does not exist."},
		{Name: "hget", Syntax: "key field", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.Hash, getField), Summary: "Gives a field."},
		{Name: "hmget", Syntax: "key field ...", Arity: -3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.Hash, getFields), Summary: "Gives several fields."},
		{Name: "hgetall", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads, Run: as(engine.Hash, listFields(true, true)),
			Summary: "Gives all fields with their values."},
		{Name: "hkeys", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads, Run: as(engine.Hash, listFields(true, false)), Summary: "Gives all fields' names."},
		{Name: "hvals", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads, Run: as(engine.Hash, listFields(false, true)), Summary: "Gives all fields' values."},
		{Name: "hdel", Syntax: "key field ...", Arity: -3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastWrite, Run: as(engine.Hash, deleteNamed), Summary: "Deletes fields."},
		{Name: "hexists", Syntax: "key field", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.Hash, fieldExists), Summary: "Says whether a field exists."},
		{Name: "hlen", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.Hash, length), Summary: "Counts the fields."},
		{Name: "hstrlen", Syntax: "key field", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.Hash, fieldLength), Summary: "Gives a field's length."},
		{Name: "hincrby", Syntax: "key field increment", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: incrementField, Summary: "Adds an integer to a field."},
		{Name: "hincrbyfloat", Syntax: "key field increment", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: incrementFieldByFloat,
			Summary: "Adds a float to a field."},
	},
}

func setField(it *engine.Item, name, value []byte) {
	it.Edit(&collection.Edit{Op: collection.Set, Entry: collection.Entry{Name: sys.String(name), Value: sys.String(value)}})
}

func setFields(c *commands.Call) error {
	if len(c.Args)%2 != 0 {
		return commands.WrongArity(c.Command)
	}
	it, err := open(c, engine.Hash)
	if err != nil {
		return err
	}
	before := it.Len()
	for i := 2; i < len(c.Args); i += 2 {
		setField(it, c.Args[i], c.Args[i+1])
	}
	if c.Command.Name == "hmset" {
		c.Out.OK()
	} else {
		c.Out.Int(int64(it.Len() - before))
	}
	it.Save()
	return nil
}

func setFieldIfAbsent(c *commands.Call, it *engine.Item) error {
	_, found := namedEntry(c, it)
	c.Out.Int(commands.OneIf(!found))
	if !found {
		setField(it, c.Args[2], c.Args[3])
		it.Save()
	}
	return nil
}

func getField(c *commands.Call, it *engine.Item) error {
	for _, name := range c.Args[2:] {
		e, found := it.Get(sys.String(name))
		if !found {
			c.Out.Null()
			continue
		}
		if err := c.AdmitReply(len(e.Value)); err != nil {
			return err
		}
		c.Out.String(e.Value)
		if c.ReplyTooLarge() {
			return commands.ErrReplyTooLarge
		}
	}
	return nil
}

func getFields(c *commands.Call, it *engine.Item) error {
	c.Out.Array(len(c.Args) - 2)
	return getField(c, it)
}

func listFields(names, values bool) func(*commands.Call, *engine.Item) error {
	return func(c *commands.Call, it *engine.Item) error {
		if err := admitSpan(c, it, span{0, it.Len()}); err != nil {
			return err
		}
		if names && values {
			c.Out.Map(it.Len())
		} else {
			c.Out.Array(it.Len())
		}
		it.Range(0, it.Len(), func(e collection.Entry) bool {
			if names {
				c.Out.String(e.Name)
			}
			if values {
				c.Out.String(e.Value)
			}
			return true
		})
		return nil
	}
}

func fieldExists(c *commands.Call, it *engine.Item) error {
	_, found := namedEntry(c, it)
	c.Out.Int(commands.OneIf(found))
	return nil
}

func fieldLength(c *commands.Call, it *engine.Item) error {
	e, _ := namedEntry(c, it)
	c.Out.Int(int64(len(e.Value)))
	return nil
}

// fieldOrZero opens the hash, and returns a copy of the field that the command names.
func fieldOrZero(c *commands.Call) (*engine.Item, []byte, error) {
	it, err := open(c, engine.Hash)
	if err != nil {
		return nil, nil, err
	}
	e, found := namedEntry(c, it)
	if !found {
		e.Value = "0"
	}
	return it, append(c.Digits[:0], e.Value...), nil
}

func incrementField(c *commands.Call) error {
	by, err := commands.ParseInt(c.Args[3])
	if err != nil {
		return err
	}
	it, text, err := fieldOrZero(c)
	if err != nil {
		return err
	}
	n, err := commands.ParseInt(text)
	if err != nil {
		return commands.Error("ERR hash value is not an integer")
	}
	n, ok := addInts(n, by)
	if !ok {
		return errOverflow
	}
	setField(it, c.Args[2], intText(c, n))
	it.Save()
	c.Out.Int(n)
	return nil
}

func incrementFieldByFloat(c *commands.Call) error {
	it, text, openErr := fieldOrZero(c)
	sum, quick := decimal.AppendSum(c.Digits[:0], sys.String(text), sys.String(c.Args[3]))
	if !quick {
		by, ok := parseLongDouble(c.Args[3])
		switch {
		case !ok:
			return errNotFloat
		case by.IsInf():
			return commands.Error("ERR value is NaN or Infinity")
		case openErr != nil:
			return openErr
		}
		n, ok := parseLongDouble(text)
		if !ok {
			return commands.Error("ERR hash value is not a float")
		}
		if n, ok = addLongDoubles(n, by); !ok {
			return errNotFinite
		}
		sum = formatLongDouble(n)
	}
	setField(it, c.Args[2], sum)
	it.Save()
	c.Out.Bulk(sum)
	return nil
}
