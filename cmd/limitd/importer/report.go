package importer

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"
)

// outcome is what became of a key, in the report's words.
type outcome string

// These lose nothing.
const (
	copied outcome = "copied"
	kept   outcome = "kept as limitd has them (--replace copies them again)"
	native outcome = "kept, since limitd has a native limit there"
	gone   outcome = "expired or deleted meanwhile"
)

// These, and a type that limitd lacks, skip a key.
const (
	tooLarge    outcome = "too large: a string or element must be under 8 MiB, and 16,384 elements under 64 MiB"
	fieldExpiry outcome = "the hash has fields with their own expiry"
	full        outcome = "limitd is full (raise --max-memory)"
	changing    outcome = "it kept changing while it was read"
	forbidden   outcome = "the source's user may not read it"
	noDatabase  outcome = "limitd has only the databases 0 to 15"
)

func (o outcome) skips() bool { return o != copied && o != kept && o != native && o != gone }

// report lists the skipped keys as they come, and counts all.
type report struct {
	out, progress  io.Writer
	counts         map[outcome]int
	seen, skipped  int
	started, shown time.Time
}

func newReport(out, progress io.Writer) *report {
	now := time.Now()
	return &report{out: out, progress: progress, counts: map[outcome]int{}, started: now, shown: now}
}

func (r *report) add(db int, key string, result outcome) {
	r.counts[result]++
	r.seen++
	if result.skips() {
		r.skipped++
		fmt.Fprintf(r.out, "skipped %.200q in database %d: %s\n", key, db, result)
	}
}

// showProgress writes a line, at most once a second.
func (r *report) showProgress(db int) {
	if time.Since(r.shown) >= time.Second {
		r.shown = time.Now()
		fmt.Fprintf(r.progress, "in database %d; so far %d keys seen, %d copied, %d skipped\n", db, r.seen, r.counts[copied], r.skipped)
	}
}

func (r *report) summarize() {
	fmt.Fprintf(r.out, "%d of %d keys copied in %.1f s\n", r.counts[copied], r.seen, time.Since(r.started).Seconds())
	for _, result := range slices.Sorted(maps.Keys(r.counts)) {
		if result.skips() {
			fmt.Fprintf(r.out, "%d skipped: %s\n", r.counts[result], result)
		} else if result != copied {
			fmt.Fprintf(r.out, "%d %s\n", r.counts[result], result)
		}
	}
}
