package limiter

// algorithms lists every algorithm, in the order of the manual. To add one, write a file that implements the algorithm
// interface, give it the next number, and add it here. The grammar, the command table, INSPECT and the metrics follow.
var algorithms = [...]algorithm{
	tokenBucket,
	slidingLog,
	slidingCounter,
	fixedWindow,
	leakyBucket,
	concurrency,
}

// Algorithm is an algorithm's number. It is part of the stored format, which has room for eight.
type Algorithm uint8

// NumAlgorithms is the length of an array that is indexed by Algorithm.
const NumAlgorithms = len(algorithms)

// algorithm is the operations of one way to limit. Each serves the method of Limit with the same name, which gives its
// contract. Arguments go by value, since a pointer that is passed through an interface moves its target to the heap.
type algorithm interface {
	describe() *description

	// parse completes l from the value that follows Max in its command, and text writes that value.
	parse(l Limit, value []byte) (Limit, error)
	text(l Limit) string
	span(l Limit) Micros

	// accept gets a valid identity, and a deadline on the right clock.
	accept(l Limit, s State, now Now) bool
	// assess and usage get no new state.
	assess(l Limit, s State, now Now, d Demand) Standing
	usage(l Limit, s State, now Now) int64
	charge(l Limit, s State, now Now, d Demand, spare []byte) State
	// backdate returns the time at which to charge units that were used some time ago.
	backdate(l Limit, s State, now Now, age Micros) Now
	// estimate gets a usage and a reset above 0.
	estimate(l Limit, used int64, reset Micros, now Now, spare []byte) State

	// receipt returns what cancel will need to know, or false if the charge would pass the most that a state can count.
	receipt(l Limit, s State, now Now, d Demand) (facts, bool)
	// cancel gets 1 to r.Units units. The facts may have come from a disk or another node, so none may make it panic.
	cancel(l Limit, s State, now Now, r Receipt, units int64, since Credits, spare []byte) cancellation
}

// description is an algorithm's names and traits. Embedding it provides describe.
type description struct {
	number Algorithm
	// name is what INSPECT and the metrics call it.
	name    string
	command *command

	holdsLeases, queues, canGrantAhead, closes, refills bool
	// onWallClock says that its deadlines are Unix times.
	onWallClock bool
	// hasBuckets says that Limit.Buckets is part of its identity.
	hasBuckets bool
}

func (d *description) describe() *description { return d }

// numbered holds the algorithms by their numbers. An unused number has no operations and no traits.
var numbered = func() (table [algorithmMask + 1]struct {
	algorithm
	description
}) {
	for _, a := range algorithms {
		entry := &table[a.describe().number]
		entry.algorithm = a
		entry.description = *a.describe()
	}
	return table
}()

func (a Algorithm) operations() algorithm { return numbered[a&algorithmMask].algorithm }

func (a Algorithm) traits() *description { return &numbered[a&algorithmMask].description }

// String returns the name that INSPECT and the metrics use.
func (a Algorithm) String() string { return a.traits().name }

// HoldsLeases says whether l counts named leases. Its Period is then their ttl, and no part of its identity.
func (l *Limit) HoldsLeases() bool { return l.Algorithm.traits().holdsLeases }

// Queues says whether a call that passes must wait for its turn, which comes when the usage before it has drained.
func (l *Limit) Queues() bool { return l.Algorithm.traits().queues }

// CanGrantAhead says whether units can be charged ahead of their use, which takes a limit that keeps only sums.
func (l *Limit) CanGrantAhead() bool { return l.Algorithm.traits().canGrantAhead }

// Closes says whether all usage ends at once, when a window of the clock or the calendar closes.
func (l *Limit) Closes() bool { return l.Algorithm.traits().closes }

// Refills says whether usage drains steadily, at l.Rate.
func (l *Limit) Refills() bool { return l.Algorithm.traits().refills }
