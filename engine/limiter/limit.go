// Package limiter holds the rate-limiting algorithms and the grammar that
// describes a limit.
//
// An algorithm is a pure function of a Limit, a State and the time. It takes no
// lock, reads no clock and uses integers only. A State is plain bytes, so its
// owner can keep it outside the garbage-collected heap and store it as it is.
package limiter

import "errors"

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
)

// Algorithm names a way to limit. The values are part of the stored format.
type Algorithm uint8

// The algorithms.
const (
	TokenBucket Algorithm = iota
	LeakyBucket
	SlidingLog
	SlidingCounter
	FixedWindow
	Concurrency

	// NumAlgorithms is the length of an array that is indexed by Algorithm.
	NumAlgorithms = int(Concurrency) + 1
)

var algorithmNames = [NumAlgorithms]string{
	TokenBucket:    "token_bucket",
	LeakyBucket:    "leaky_bucket",
	SlidingLog:     "sliding_log",
	SlidingCounter: "sliding_counter",
	FixedWindow:    "fixed_window",
	Concurrency:    "concurrency",
}

// String returns the name that INSPECT and the metrics use.
func (a Algorithm) String() string { return algorithmNames[a] }

func (a Algorithm) isBucket() bool { return a <= LeakyBucket }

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
}

var errSlowBucket = errors.New("the bucket would take more than 100 years to fill; raise the rate or lower the capacity")

func (l *Limit) checkFillTime() error {
	work := mul(uint64(max(l.Max, 1)), uint64(l.Period)*l.Rate.Scale)
	if mul(uint64(maxDrain), l.Rate.Units).less(work) {
		return errSlowBucket
	}
	return nil
}
