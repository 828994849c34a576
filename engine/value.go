package engine

import (
	"encoding/binary"
	"errors"
	"math"
	"sync/atomic"

	"limitd/engine/collection"
	"limitd/engine/limiter"
	"limitd/engine/table"
)

// Type is what a key holds. The values are part of the stored format.
type Type uint8

// The types. A collection's is Hash plus its collection.Kind.
const (
	Limiter Type = iota
	String
	Hash
	SortedSet
	List
	// None is the type of a key that does not exist.
	None
)

// String returns the name that TYPE gives.
func (t Type) String() string {
	return [...]string{Limiter: "limiter", String: "string", Hash: "hash", SortedSet: "zset", List: "list", None: "none"}[t]
}

func (t Type) kind() collection.Kind { return collection.Kind(t - Hash) }

// ErrWrongType is the error of using a key as another type than it has.
var ErrWrongType = errors.New("Operation against a key holding the wrong kind of value") //nolint:staticcheck // Redis's wording

// form is the low bits of a record's flags, which say how to read its value. Three bits are its Type, or for a
// large collection its Type plus boxed. Any value but a limiter's is
//
//	int64  its Expiry, little-endian, if the form has expires
//	       a string's bytes, a collection.Packed, or a large collection's number in its shard
type form byte

const (
	typeMask form = 0x07
	expires  form = 0x08
	boxed    form = form(List-Hash) + 1

	expirySize = 8
)

func formOf(r table.Record) form { return form(*r.Flags() & valueFlags) }

func (f form) isBoxed() bool { return f&typeMask > form(List) }

func (f form) valueType() Type {
	if f.isBoxed() {
		return Type(f&typeMask - boxed)
	}
	return Type(f & typeMask)
}

// Expiry is the Unix time in milliseconds after which a key is gone, or NoExpiry.
type Expiry int64

// NoExpiry is the Expiry of a key that stays.
const NoExpiry Expiry = 0

// forever is the time left of a key that stays.
const forever limiter.Micros = math.MaxInt64 / 2

// split takes a value that is no limiter's apart.
func (f form) split(value []byte) (Expiry, []byte) {
	if f&expires == 0 {
		return NoExpiry, value
	}
	return Expiry(binary.LittleEndian.Uint64(value)), value[expirySize:]
}

// startValue appends what comes before the contents of a value that is no limiter's.
func startValue(dst []byte, f form, expiry Expiry) ([]byte, form) {
	if expiry == NoExpiry {
		return dst, f &^ expires
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(expiry)), f | expires
}

// left returns how long a value still lives. As in Redis, a key lives through the millisecond of its expiry.
func (f form) left(value []byte, now *limiter.Now) limiter.Micros {
	switch {
	case f == form(Limiter):
		return statesLeft(value, now)
	case f&expires == 0:
		return forever
	}
	expiry, _ := f.split(value)
	return (min(limiter.Micros(expiry), forever/2/limiter.Millisecond)+1)*limiter.Millisecond - now.Wall
}

// boxes holds the large collections of one database in one shard.
type boxes struct {
	collection.Numbered[box]
	// used is where they count their bytes.
	used *atomic.Int64
}

type box struct {
	*collection.Large
	// charged is what it counts for in the store's memory.
	charged int64
}

// number returns which box a value of a boxed form names.
func (f form) number(value []byte) uint32 {
	_, contents := f.split(value)
	return binary.LittleEndian.Uint32(contents)
}

func (b *boxes) at(f form, value []byte) *box { return &b.Values[f.number(value)] }

// add appends the number of a new box for l.
func (b *boxes) add(dst []byte, l *collection.Large) []byte {
	n := b.Add(box{Large: l})
	b.recharge(&b.Values[n])
	return binary.LittleEndian.AppendUint32(dst, n)
}

func (b *boxes) recharge(box *box) {
	footprint := box.Footprint()
	b.used.Add(footprint - box.charged)
	box.charged = footprint
}

// drop lets go of the large collection in a value, if it has one.
func (b *boxes) drop(f form, value []byte) {
	if f.isBoxed() {
		b.used.Add(-b.at(f, value).charged)
		b.Remove(f.number(value))
	}
}

func (b *boxes) clear() {
	for _, box := range b.Values {
		b.used.Add(-box.charged)
	}
	*b = boxes{used: b.used}
}
