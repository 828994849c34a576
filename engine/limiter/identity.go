package limiter

import (
	"encoding/binary"
	"errors"

	"limitd/internal/wire"
)

// An identity tells a state from the others on its key: by algorithm, period and
// policy. No identity is a prefix of another.
//
//	byte     algorithm | periodForm<<3 | hasPolicy<<6
//	...      the period, as its form says
//	byte     the number of buckets, for a sliding counter
//	string   the policy, if any
//
// A string is a length byte and that many bytes.
const (
	formNone     = iota // a lease's ttl is no period
	formSecond          // the common periods take no bytes
	formMinute          //
	formHour            //
	formDay             //
	formSeconds         // uvarint
	formMicros          // uvarint
	formCalendar        // unit, month, day, zone name

	formShift     = 3
	formMask      = 7
	algorithmMask = 7
	hasPolicy     = 1 << 6
)

var commonPeriods = [...]Micros{formSecond: Second, formMinute: Minute, formHour: Hour, formDay: Day}

func (l *Limit) periodForm() byte {
	switch {
	case l.HoldsLeases():
		return formNone
	case l.Calendar.Unit != NoCalendar:
		return formCalendar
	}
	for form := byte(formSecond); form <= formDay; form++ {
		if l.Period == commonPeriods[form] {
			return form
		}
	}
	if l.Period%Second == 0 {
		return formSeconds
	}
	return formMicros
}

// AppendIdentity appends the identity of l's state under a policy, or under none.
func (l *Limit) AppendIdentity(dst []byte, policy string) []byte {
	form := l.periodForm()
	tag := byte(l.Algorithm) | form<<formShift
	if policy != "" {
		tag |= hasPolicy
	}
	dst = append(dst, tag)
	switch form {
	case formSeconds:
		dst = binary.AppendUvarint(dst, uint64(l.Period/Second))
	case formMicros:
		dst = binary.AppendUvarint(dst, uint64(l.Period))
	case formCalendar:
		c := l.Calendar
		dst = appendString(append(dst, byte(c.Unit), c.Month, c.Day), c.Zone.String())
	}
	if l.Algorithm.traits().hasBuckets {
		dst = append(dst, l.Buckets)
	}
	if policy != "" {
		dst = appendString(dst, policy)
	}
	return dst
}

func appendString(dst []byte, s string) []byte { return append(append(dst, byte(len(s))), s...) }

func readString(r *wire.Reader) []byte { return r.Take(uint64(r.Byte())) }

// ErrMalformed is the error for bytes that this package cannot have written.
var ErrMalformed = errors.New("an encoded limit is malformed")

// ParseIdentity reads the identity that AppendIdentity put at the start of b. The
// limit that it returns has no Max and no Rate. It fails with ErrMalformed, or
// because this build does not know the time zone.
func ParseIdentity(b []byte) (l Limit, policy, rest []byte, err error) {
	r := wire.NewReader(b)
	policy, err = l.readIdentity(&r)
	if !r.OK() {
		err = ErrMalformed
	}
	return l, policy, r.Rest(), err
}

func (l *Limit) readIdentity(r *wire.Reader) (policy []byte, err error) {
	tag := r.Byte()
	l.Algorithm = Algorithm(tag & algorithmMask)
	switch form := tag >> formShift & formMask; form {
	case formSeconds:
		l.Period = Micros(r.Uvarint()) * Second
	case formMicros:
		l.Period = Micros(r.Uvarint())
	case formCalendar:
		l.Calendar = Calendar{Unit: CalendarUnit(r.Byte()), Month: r.Byte(), Day: r.Byte()}
		zone := readString(r)
		r.Require(l.Calendar.Unit != NoCalendar && l.Calendar.Unit <= CalendarYear)
		if !r.OK() {
			return nil, ErrMalformed
		}
		l.Period = calendarUnits[l.Calendar.Unit].nominal
		if l.Calendar.Zone, err = loadZone(zone); err != nil {
			err = errors.New("unknown time zone " + Quote(zone))
		}
	default:
		l.Period = commonPeriods[form]
	}
	if l.Algorithm.traits().hasBuckets {
		l.Buckets = r.Byte()
	}
	if tag&hasPolicy != 0 {
		policy = readString(r)
	}
	return policy, err
}

// SharesState says whether l and other have the same state on a key.
func (l *Limit) SharesState(other *Limit) bool {
	return l.Algorithm == other.Algorithm && l.Buckets == other.Buckets && l.Calendar == other.Calendar &&
		(l.Period == other.Period || l.HoldsLeases())
}
