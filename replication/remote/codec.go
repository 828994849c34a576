package remote

import (
	"encoding/binary"
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/backend"
)

// codec appends values to bytes, or reads them in the same order. So one function lists a type's fields for both.
type codec struct {
	bytes []byte
	reads bool
	from  wire.Reader
}

func number[N ~int | ~int64 | ~uint8 | ~uint64](c *codec, n *N) {
	if c.reads {
		*n = N(c.from.Varint())
	} else {
		c.bytes = binary.AppendVarint(c.bytes, int64(*n))
	}
}

func (c *codec) flag(b *bool) {
	if c.reads {
		*b = c.from.Flag()
	} else {
		c.bytes = wire.AppendFlag(c.bytes, *b)
	}
}

// text reads an empty one as nil.
func (c *codec) text(b *[]byte) {
	if !c.reads {
		c.bytes = wire.AppendField(c.bytes, *b)
		return
	}
	*b = c.from.Field()
	if len(*b) == 0 {
		*b = nil
	}
}

// knownErrors are those that callers tell apart. errors.ErrUnsupported stands for any other.
var knownErrors = []error{
	engine.ErrNotServed, engine.ErrOutOfMemory, engine.ErrWrongType, policy.ErrUnknown, limiter.ErrNoLeaseID,
	errors.ErrUnsupported, engine.ErrUnavailable,
}

// failure writes 0 for no error. Otherwise it writes the position from 1 of the first known error that fits, and the text.
func (c *codec) failure(err *error) {
	switch {
	case c.reads:
		*err = nil
		kind := int(c.from.Byte())
		c.from.Require(kind <= len(knownErrors))
		if kind > 0 && c.from.OK() {
			*err = backend.Error{Kind: knownErrors[kind-1], Text: string(c.from.Field())}
		}
	case *err == nil:
		c.bytes = append(c.bytes, 0)
	default:
		kind := slices.IndexFunc(knownErrors, func(known error) bool { return errors.Is(*err, known) })
		if kind < 0 {
			kind = slices.Index(knownErrors, errors.ErrUnsupported)
		}
		c.bytes = wire.AppendField(append(c.bytes, byte(kind+1)), []byte((*err).Error()))
	}
}
