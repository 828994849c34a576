// Package lua runs Lua 5.1. It compiles a syntax tree to Go closures over unboxed
// values, and charges every run for its steps, memory and depth.
//
// An Environment and a Program never change and may be shared between goroutines.
// A State belongs to one goroutine at a time. Every value that a State makes is
// invalid after its next Reset, because the memory is used again.
package lua

import (
	"fmt"
	"strconv"
	"sync/atomic"
)

// Kind is the type of a value.
type Kind uint8

// The kinds of value. The only userdata is Null.
const (
	KindNil Kind = iota
	KindBoolean
	KindNumber
	KindString
	KindTable
	KindFunction
	KindUserdata
)

var kindNames = [...]string{"nil", "boolean", "number", "string", "table", "function", "userdata"}

// String returns the name that Lua's type function gives.
func (k Kind) String() string { return kindNames[k] }

// Value is any Lua value, in two machine words. The zero value is nil.
type Value struct {
	obj *object
	num float64 // zero unless obj is &numberTag
}

// object is what a value refers to, or the tag of one that refers to nothing.
type object struct {
	kind   Kind
	shared bool   // outlives the run, so it is never written
	mark   uint16 // the last census that counted it
	hash   uint32 // of a string, 0 until needed; of anything else, its serial number
	str    string
	table  *Table
	fn     *function
}

var (
	numberTag = object{kind: KindNumber, shared: true}
	falseTag  = object{kind: KindBoolean, shared: true}
	trueTag   = object{kind: KindBoolean, shared: true, hash: 1}
	nullTag   = object{kind: KindUserdata, shared: true}
)

// Values that exist once. Null is the null pointer, which JSON's null decodes to.
var (
	Nil   = Value{}
	False = Value{obj: &falseTag}
	True  = Value{obj: &trueTag}
	Null  = Value{obj: &nullTag}
)

// Number makes a number.
func Number(n float64) Value { return Value{&numberTag, n} }

// Int makes a whole number.
func Int(n int) Value { return Value{&numberTag, float64(n)} }

// Bool makes a boolean.
func Bool(b bool) Value {
	if b {
		return Value{obj: &trueTag}
	}
	return Value{obj: &falseTag}
}

// Constant makes a string that every State may use.
func Constant(text string) Value {
	return Value{obj: &object{kind: KindString, shared: true, hash: hashString(text), str: text}}
}

// sharedSerials numbers the shared tables and functions, apart from those of any run.
var sharedSerials atomic.Uint32

func sharedObject(kind Kind) object {
	return object{kind: kind, shared: true, hash: 1<<31 | sharedSerials.Add(1)}
}

// Kind returns the type of v.
func (v Value) Kind() Kind {
	if v.obj == nil {
		return KindNil
	}
	return v.obj.kind
}

// IsNil reports whether v is nil.
func (v Value) IsNil() bool { return v.obj == nil }

// IsNumber reports whether v is a number, and not merely a string of digits.
func (v Value) IsNumber() bool { return v.obj == &numberTag }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.obj != nil && v.obj.kind == KindString }

// IsText reports whether v is a string or a number, which Lua converts to one.
func (v Value) IsText() bool { return v.IsNumber() || v.IsString() }

// Truthy reports whether v is neither nil nor false.
func (v Value) Truthy() bool { return v.obj != nil && v.obj != &falseTag }

// Num returns the number that v is, or 0.
func (v Value) Num() float64 { return v.num }

// Str returns the string that v is. v must not be nil.
func (v Value) Str() string { return v.obj.str }

// Table returns the table that v is, or nil.
func (v Value) Table() *Table {
	if v.obj == nil {
		return nil
	}
	return v.obj.table
}

// Describe returns v as tostring does for a value without a metatable.
func (v Value) Describe() string {
	switch v.Kind() {
	case KindNil:
		return "nil"
	case KindBoolean:
		return strconv.FormatBool(v.Truthy())
	case KindNumber:
		return string(AppendNumber(nil, v.num))
	case KindString:
		return v.obj.str
	case KindUserdata:
		return "userdata: (nil)"
	default:
		return fmt.Sprintf("%s: 0x%012x", v.obj.kind, uint64(v.obj.hash)<<4)
	}
}

// hashString is the hash of the reference interpreter, on which the order of pairs depends.
func hashString(text string) uint32 {
	hash := uint32(len(text))
	for i := len(text) - 1; i >= 0; i-- {
		hash ^= hash<<5 + hash>>2 + uint32(text[i])
	}
	return hash
}
