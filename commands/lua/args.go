package lua

// The methods in this file read the arguments of a library function, counted from 0.

// Arg returns an argument, or nil if it is absent.
func Arg(args []Value, i int) Value {
	if i < len(args) {
		return args[i]
	}
	return Value{}
}

// ResultUnused reports whether the running function's result is known to be thrown away.
// It holds until the function calls another.
func (s *State) ResultUnused() bool { return s.site != nil && s.site.unused }

// FailArg raises an error about an argument.
func (s *State) FailArg(i int, problem string) {
	name := "?"
	if s.site != nil && s.site.scope != "" {
		name = s.site.name
		if s.site.scope == "method" {
			i--
			if i < 0 {
				s.Fail("calling '%s' on bad self (%s)", name, problem)
			}
		}
	}
	s.Fail("bad argument #%d to '%s' (%s)", i+1, name, problem)
}

// failArgKind raises an error about the type of an argument.
func (s *State) failArgKind(args []Value, i int, want Kind) {
	got := "no value"
	if i < len(args) {
		got = args[i].Kind().String()
	}
	s.FailArg(i, want.String()+" expected, got "+got)
}

// AnyArg returns an argument that must be present.
func (s *State) AnyArg(args []Value, i int) Value {
	if i >= len(args) {
		s.FailArg(i, "value expected")
	}
	return args[i]
}

// KindArg returns an argument that must be of a kind.
func (s *State) KindArg(args []Value, i int, want Kind) Value {
	if Arg(args, i).Kind() != want {
		s.failArgKind(args, i, want)
	}
	return args[i]
}

// TableArg returns an argument that must be a table.
func (s *State) TableArg(args []Value, i int) *Table { return s.KindArg(args, i, KindTable).obj.table }

// NumberArg returns an argument that must be or spell a number.
func (s *State) NumberArg(args []Value, i int) float64 {
	n, ok := s.ToNumber(Arg(args, i))
	if !ok {
		s.failArgKind(args, i, KindNumber)
	}
	return n
}

// IntArg returns a number argument as C's int.
func (s *State) IntArg(args []Value, i int) int { return int(int32(Truncate(s.NumberArg(args, i)))) }

// OptionalIntArg is IntArg for an argument that may be absent or nil.
func (s *State) OptionalIntArg(args []Value, i, fallback int) int {
	if Arg(args, i).IsNil() {
		return fallback
	}
	return s.IntArg(args, i)
}

// StringArg returns an argument that must be a string or a number, as text.
func (s *State) StringArg(args []Value, i int) string {
	v := Arg(args, i)
	if !v.IsText() {
		s.failArgKind(args, i, KindString)
	}
	return s.Text(v).obj.str
}

// OptionalStringArg is StringArg for an argument that may be absent or nil.
func (s *State) OptionalStringArg(args []Value, i int, fallback string) string {
	if Arg(args, i).IsNil() {
		return fallback
	}
	return s.StringArg(args, i)
}

// Text returns a string as it is, and a number as a string.
func (s *State) Text(v Value) Value {
	if !v.IsNumber() {
		return v
	}
	start := len(s.Buf)
	s.WriteValue(v)
	return s.Finish(start)
}
