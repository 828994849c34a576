package stdlib

import "limitd/commands/lua"

func tableLibrary() map[string]lua.Value {
	return map[string]lua.Value{
		"concat":   lua.Func(concat),
		"foreach":  lua.MultiFunc(forEachPair),
		"foreachi": lua.MultiFunc(forEachItem),
		"getn":     lua.Func(func(s *lua.State, args []lua.Value) lua.Value { return lua.Int(s.TableArg(args, 0).Len()) }),
		"insert":   lua.MultiFunc(insert),
		"maxn":     lua.Func(largestKey),
		"remove":   lua.MultiFunc(remove),
		"setn":     lua.Func(setLength),
		"sort":     lua.MultiFunc(sortTable),
	}
}

func concat(s *lua.State, args []lua.Value) lua.Value {
	separator := s.OptionalStringArg(args, 1, "")
	t, start := s.TableArg(args, 0), len(s.Buf)
	first, last := s.OptionalIntArg(args, 2, 1), s.OptionalIntArg(args, 3, t.Len())
	for i := first; i <= last; i++ {
		v := t.At(i)
		if !v.IsText() {
			s.Fail("invalid value (%s) at index %d in table for 'concat'", v.Kind(), i)
		}
		s.Charge(2)
		s.WriteValue(v)
		if i < last {
			s.Write(separator)
		}
	}
	return s.Finish(start)
}

func forEachPair(s *lua.State, args []lua.Value) int {
	t, visit := s.TableArg(args, 0), s.KindArg(args, 1, lua.KindFunction)
	for key, value := s.Following(t, lua.Nil); !key.IsNil(); key, value = s.Following(t, key) {
		if v := s.Call(visit, key, value); !v.IsNil() {
			return s.PushAll(v)
		}
	}
	return 0
}

func forEachItem(s *lua.State, args []lua.Value) int {
	t, visit := s.TableArg(args, 0), s.KindArg(args, 1, lua.KindFunction)
	for i := range t.Len() {
		if v := s.Call(visit, lua.Int(i+1), t.At(i+1)); !v.IsNil() {
			return s.PushAll(v)
		}
	}
	return 0
}

// moveItem copies one item of a table to another place.
func moveItem(s *lua.State, t *lua.Table, from, to int) {
	s.Charge(2)
	if to < 1 {
		s.Charge(12) // outside the array
	}
	s.SetAt(t, to, t.At(from))
}

func insert(s *lua.State, args []lua.Value) int {
	t := s.TableArg(args, 0)
	at := t.Len() + 1
	if len(args) == 3 {
		end := at
		at = s.IntArg(args, 1)
		for i := end; i > at; i-- {
			moveItem(s, t, i-1, i)
		}
	} else if len(args) != 2 {
		s.Fail("wrong number of arguments to 'insert'")
	}
	s.SetAt(t, at, args[len(args)-1])
	return 0
}

func remove(s *lua.State, args []lua.Value) int {
	t := s.TableArg(args, 0)
	last := t.Len()
	at := s.OptionalIntArg(args, 1, last)
	if at < 1 || at > last {
		return 0
	}
	s.Push(t.At(at))
	for ; at < last; at++ {
		moveItem(s, t, at+1, at)
	}
	s.SetAt(t, last, lua.Nil)
	return 1
}

func largestKey(s *lua.State, args []lua.Value) lua.Value {
	t, largest := s.TableArg(args, 0), 0.0
	for key := range t.All() {
		largest = max(largest, key.Num())
	}
	return lua.Number(largest)
}

func setLength(s *lua.State, args []lua.Value) lua.Value {
	s.TableArg(args, 0)
	s.Fail("'setn' is obsolete")
	return lua.Nil
}

// sorter is a quicksort around the median of three. It compares and swaps in the order of
// the reference interpreter, so that items which tie end up in the same places.
type sorter struct {
	s       *lua.State
	t       *lua.Table
	compare lua.Value
}

func sortTable(s *lua.State, args []lua.Value) int {
	q := sorter{s, s.TableArg(args, 0), lua.Arg(args, 1)}
	if !q.compare.IsNil() {
		s.KindArg(args, 1, lua.KindFunction)
	}
	q.sort(1, q.t.Len())
	return 0
}

func (q *sorter) less(a, b lua.Value) bool {
	q.s.Charge(5)
	if q.compare.IsNil() {
		return q.s.Less(a, b)
	}
	return q.s.Call(q.compare, a, b).Truthy()
}

func (q *sorter) swap(i, j int) {
	a, b := q.t.At(i), q.t.At(j)
	q.s.SetAt(q.t, i, b)
	q.s.SetAt(q.t, j, a)
}

// order swaps two items if the later is less, and reports whether it did.
func (q *sorter) order(earlier, later int) bool {
	wrong := q.less(q.t.At(later), q.t.At(earlier))
	if wrong {
		q.swap(earlier, later)
	}
	return wrong
}

func (q *sorter) sort(low, high int) {
	for low < high {
		q.order(low, high)
		if high-low == 1 {
			return
		}
		middle := (low + high) / 2
		if !q.order(low, middle) {
			q.order(middle, high)
		}
		if high-low == 2 {
			return
		}
		// Recursing into the smaller part keeps the depth logarithmic.
		if split := q.partition(low, middle, high); split-low < high-split {
			q.sort(low, split-1)
			low = split + 1
		} else {
			q.sort(split+1, high)
			high = split - 1
		}
	}
}

func (q *sorter) partition(low, middle, high int) int {
	pivot := q.t.At(middle)
	q.s.Push(pivot)
	q.swap(middle, high-1)
	for i, j := low, high-1; ; q.swap(i, j) {
		for i++; q.less(q.t.At(i), pivot); i++ {
			q.checkBounds(i <= high)
		}
		for j--; q.less(pivot, q.t.At(j)); j-- {
			q.checkBounds(j >= low)
		}
		if j < i {
			q.swap(high-1, i)
			q.s.Pop()
			return i
		}
	}
}

func (q *sorter) checkBounds(inside bool) {
	if !inside {
		q.s.Fail("invalid order function for sorting")
	}
}
