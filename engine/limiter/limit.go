// Package limiter holds the rate-limiting algorithms and the grammar that
// describes a limit.
//
// An algorithm is a pure function of a Limit, a State and the time. It takes no
// lock, reads no clock and uses integers only. A State is plain bytes, so its
// owner can keep it outside the garbage-collected heap and store it as it is.
package limiter

import "fmt"

// The ranges within which all arithmetic is exact.
const (
	// MaxCount is the largest limit, capacity or cost.
	MaxCount = 1_000_000_000_000_000
	// MaxUsage is where forced charges stop adding up.
	MaxUsage = 2 * MaxCount
	// MaxBuckets is the finest division of a sliding counter's window.
	MaxBuckets = 100

	minPeriod = Millisecond
	maxPeriod = 3650 * Day
	// maxDrain is the longest that a bucket takes to empty: 100 years.
	maxDrain = 36525 * Day
	// farthest bounds the times that come as bytes, so that their sums cannot overflow.
	farthest = 1 << 60
)

// Rate is Units/Scale units in each period of its Limit, in lowest terms.
// Scale is above 1 only for a fraction of a unit per second.
type Rate struct{ Units, Scale uint64 }

// Limit is an algorithm with its numbers. The grammar makes valid ones.
type Limit struct {
	// Max is the capacity or the limit.
	Max int64
	// Period is the window, the duration of the rate, or the ttl of a lease.
	// For a calendar window it is the nominal length.
	Period    Micros
	Rate      Rate
	Calendar  Calendar
	Algorithm Algorithm
	Buckets   uint8
	// At 64 bytes a Limit is copied without overlapping moves, which saves each call 9 ns.
	_ uint64
}

// Span returns the time in which l admits its maximum at a steady pace: the window, or what a
// bucket takes to fill. It is 0 for leases, which have no pace.
func (l *Limit) Span() Micros { return l.Algorithm.operations().span(*l) }

// Text returns l as a policy would write it, such as THROTTLE 20 10/1s.
func (l *Limit) Text() string {
	return fmt.Sprint(l.Algorithm.traits().command.word(), " ", l.Max, " ", l.Algorithm.operations().text(*l))
}

// Detail is a field that INSPECT shows for some limits only. Its value is an int64 or a string.
type Detail struct {
	Name  string
	Value any
}

// Details returns the parts of l's identity beyond its algorithm and period.
func (l *Limit) Details() []Detail {
	switch {
	case l.Buckets > 0:
		return []Detail{{"buckets", int64(l.Buckets)}}
	case l.Calendar.Unit != NoCalendar:
		return []Detail{{"calendar", l.Calendar.Unit.String()}, {"tz", l.Calendar.Zone.String()}}
	}
	return nil
}
