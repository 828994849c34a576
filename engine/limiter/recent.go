package limiter

import "encoding/binary"

// recentLimits remembers what the last few spellings of a limit meant. A service sends the same
// handful over and over, and comparing them is cheaper than reading them.
type recentLimits [16]struct {
	spelling spelling
	limit    Limit
}

// spelling is the name and the two values of a limit command, if each has 1 to 8 bytes. A longer
// period or rate, such as a printed float, is compared as text.
type spelling struct {
	name, max, period, lengths uint64
	longPeriod                 [24]byte
}

// firstWord returns up to eight bytes of arg.
func firstWord(arg []byte) (word uint64) {
	if cap(arg) < 8 {
		return readUint(arg)
	}
	word = binary.LittleEndian.Uint64(arg[:8])
	if len(arg) < 8 {
		word &= 1<<(8*len(arg)&63) - 1
	}
	return word
}

// recall fills l with the limit of a command that is spelled as args is, if it knows one.
func (r *recentLimits) recall(args [][]byte, l *Limit) bool {
	name, count, period := args[0], args[2], args[3]
	words := [...]uint64{firstWord(name), firstWord(count), firstWord(period)}
	known := &r[index(words[0], words[1], words[2])]
	s := &known.spelling
	if s.name != words[0] || s.max != words[1] || s.period != words[2] || s.lengths != lengths(args) ||
		len(period) > 8 && string(s.longPeriod[:len(period)]) != string(period) {
		return false
	}
	*l = known.limit
	return true
}

func (r *recentLimits) remember(args [][]byte, l *Limit) {
	s := spelling{name: firstWord(args[0]), max: firstWord(args[2]), period: firstWord(args[3]), lengths: lengths(args)}
	if len(args[0]) <= 8 && len(args[2]) <= 8 && copy(s.longPeriod[:], args[3]) == len(args[3]) {
		known := &r[index(s.name, s.max, s.period)]
		known.spelling, known.limit = s, *l
	}
}

func index(name, count, period uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return ((name*odd+count)*odd + period) * odd >> 60
}

// lengths is never 0, so that it differs from an unused entry's.
func lengths(args [][]byte) uint64 {
	return 1<<63 | uint64(min(len(args[0]), 255)<<16|min(len(args[2]), 255)<<8|min(len(args[3]), 255))
}
