package remote

import (
	"encoding/binary"

	"limitd/internal/wire"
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
	switch {
	case c.reads:
		*b = c.from.Byte() != 0
	case *b:
		c.bytes = append(c.bytes, 1)
	default:
		c.bytes = append(c.bytes, 0)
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
