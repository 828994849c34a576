package app_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"limitd/engine"
)

// limit is one key with one limit, and a model of it that is independent of limitd's code.
type limit struct {
	key     string
	shard   engine.ShardSet
	command string
	// arguments follow the key.
	arguments string
	// size is the capacity or limit. For a policy it is the first one.
	size int
	// freed returns how many of the units that were charged since from may have been refilled, or have left the window, by to.
	freed func(from, to time.Duration) int
	// ttl is 0 except for leases, and interval, the time of one unit, is 0 except for LEAK.
	ttl, interval time.Duration
	// grantsAddBurst says that local quota on edges lets the limit admit a larger burst.
	grantsAddBurst bool
	// takesCredits allows refunds without an id. Only some limits get them, because they loosen the checks.
	takesCredits bool

	deciders []*decider
	// used is the usage at the end of the run.
	used int
}

// everything is more units than a run has.
const everything = math.MaxInt32

const (
	// sharedPolicy limits some keys, and clients keep changing it.
	sharedPolicy = "plan"
	firstPlan    = 100
	// lasting is a period that no run outlasts, so that usage can still be read at the end.
	lasting = time.Hour
)

// algorithms each complete a limit that has a key and a size. The period is short, or lasting.
var algorithms = []func(r *run, l *limit, period time.Duration){
	tokenBucket, leakyBucket, slidingLog, slidingCounter, fixedWindow, leases, policyWindow,
}

func (l *limit) String() string { return l.command + " " + l.key + " " + l.arguments }

func (l *limit) write(command string, arguments ...any) {
	l.command = command
	l.arguments = strings.TrimSpace(fmt.Sprintln(arguments...))
}

func tokenBucket(_ *run, l *limit, period time.Duration) {
	l.write("THROTTLE", l.size, fmt.Sprint(l.size/4, "/", period))
	l.freed = refill(l.size/4, period)
	l.grantsAddBurst = true
}

func leakyBucket(_ *run, l *limit, period time.Duration) {
	const units = 8
	l.write("LEAK", l.size, fmt.Sprint(units, "/", period))
	l.freed = refill(units, period)
	l.interval = period / units
}

func refill(units int, period time.Duration) func(from, to time.Duration) int {
	return func(from, to time.Duration) int { return divideUp(units*int(to-from), int(period)) }
}

func divideUp(a, b int) int { return (a + b - 1) / b }

func slidingLog(_ *run, l *limit, period time.Duration) {
	l.write("SLIDE", l.size, period)
	l.freed = allAfter(period)
}

// slidingCounter counts a unit in full until its bucket is the oldest.
func slidingCounter(r *run, l *limit, period time.Duration) {
	const buckets = 4
	l.write("SLIDE", l.size, period, "BUCKETS", buckets)
	l.freed = allAfter(period - period/buckets - 2*r.maxSkew)
	l.grantsAddBurst = true
}

func allAfter(period time.Duration) func(from, to time.Duration) int {
	return func(from, to time.Duration) int {
		if to-from < period {
			return 0
		}
		return everything
	}
}

// fixedWindow relies on the world's beginning at the start of a window.
func fixedWindow(r *run, l *limit, period time.Duration) {
	l.write("WINDOW", l.size, period)
	l.freed = func(from, to time.Duration) int {
		if (from-r.maxSkew)/period == (to+r.maxSkew)/period {
			return 0
		}
		return everything
	}
}

func leases(_ *run, l *limit, period time.Duration) {
	l.size /= 3
	l.write("ACQUIRE", l.size, period)
	l.freed = func(_, _ time.Duration) int { return 0 }
	l.ttl = period
}

func policyWindow(r *run, l *limit, _ time.Duration) {
	l.size = firstPlan
	fixedWindow(r, l, lasting)
	l.write("LIMIT", sharedPolicy)
}

func plan(size int) []string { return []string{"WINDOW", strconv.Itoa(size), lasting.String()} }

// createLimits makes a limit of each algorithm, and a few more.
func (r *run) createLimits(d dice) {
	for i, complete := range append(slices.Clone(algorithms), pick(d, algorithms...), fixedWindow, leases) {
		l := &limit{key: fmt.Sprintf("%c%d", 'a'+i, d.IntN(1000)), takesCredits: d.oneIn(3)}
		// A limit that is soon used up for good would deny most chains, so lasting ones are larger.
		period := pick(d, time.Second, 2*time.Second, lasting, lasting, lasting)
		l.size = pick(d, 12, 24, 120)
		if period == lasting {
			l.size = pick(d, 60, 120, 400, 400)
		}
		complete(r, l, period)
		l.shard = shardOf(l.key)
		r.limits = append(r.limits, l)
	}
	r.await(r.servers[0], "OK", append([]string{"POLICY", "SET", sharedPolicy}, plan(firstPlan)...)...)
	// No window's first moment is in doubt, and the policy has reached the edges.
	time.Sleep(r.maxSkew + 200*time.Millisecond)
}

// readUsage asks the key's owner.
func (r *run) readUsage(l *limit) {
	owner := r.owner(l.key)
	if owner == nil {
		r.fail(l, "hang: no node decides for %s", l.key)
		return
	}
	c := r.connect(owner)
	defer c.hangUp()
	reply := c.must("INSPECT", l.key)
	r.note("%s> INSPECT %s -> %s", owner, l.key, reply)
	for _, state := range reply.Items {
		for i, field := range state.Items {
			if field.Text == "used" {
				l.used, _ = strconv.Atoi(state.Items[i+1].Text) // if it is no number, usage counts as lost
			}
		}
	}
}
