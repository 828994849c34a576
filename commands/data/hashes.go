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
		keyed("hset", "key <field value> ...", fastGrowth, setFields, "Sets fields, and counts the new ones."),
		keyed("hmset", "key <field value> ...", fastGrowth, setFields, "Sets fields."),
		keyed("hsetnx", "key field value", fastGrowth, as(engine.Hash, setFieldIfAbsent), "Sets a field that does not exist."),
		keyed("hget", "key field", fastRead, as(engine.Hash, getField), "Gives a field."),
		keyed("hmget", "key field ...", fastRead, as(engine.Hash, getFields), "Gives several fields."),
		keyed("hgetall", "key", commands.Reads, as(engine.Hash, listFields(true, true)), "Gives all fields with their values."),
		keyed("hkeys", "key", commands.Reads, as(engine.Hash, listFields(true, false)), "Gives all fields' names."),
		keyed("hvals", "key", commands.Reads, as(engine.Hash, listFields(false, true)), "Gives all fields' values."),
		keyed("hdel", "key field ...", fastWrite, as(engine.Hash, deleteNamed), "Deletes fields."),
		keyed("hexists", "key field", fastRead, as(engine.Hash, fieldExists), "Says whether a field exists."),
		keyed("hlen", "key", fastRead, as(engine.Hash, length), "Counts the fields."),
		keyed("hstrlen", "key field", fastRead, as(engine.Hash, fieldLength), "Gives a field's length."),
		keyed("hincrby", "key field increment", fastGrowth, incrementField, "Adds an integer to a field."),
		keyed("hincrbyfloat", "key field increment", fastGrowth, incrementFieldByFloat, "Adds a float to a field."),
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
	return c.Int(commands.OneIf(found))
}

func fieldLength(c *commands.Call, it *engine.Item) error {
	e, _ := namedEntry(c, it)
	return c.Int(len(e.Value))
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
	return c.Int(n)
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
