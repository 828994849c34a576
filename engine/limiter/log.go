package limiter

// SlidingLog keeps the time of each admission for one window.
const SlidingLog Algorithm = 2

var slidingLog = &logAlgorithm{timed{description{number: SlidingLog, name: "sliding_log", command: slideCommand}}}

var slideCommand = &command{
	name: "slide", maxName: "limit", valueName: "window", example: "100 1m", options: []string{"BUCKETS n"},
	summary: "Allows at most the limit in any span of one window.",
	notes:   "With `BUCKETS n`, from 1 to 100, it keeps a weighted estimate over n buckets in place of the exact log.",
}

type logAlgorithm struct{ timed }

// exactLogEntries is how many admissions a sliding log keeps apart. Beyond it,
// those in the same thousandth of the window share the later one's time.
const exactLogEntries = 1000

// openLog loads the admissions that still count. The state's deadline is the
// time at which the newest leaves the window.
func (l *Limit) openLog(r *ring, s State, now *Now) {
	r.open(s.Body, byteWidth(uint64(l.Period)))
	r.keepYoungerThan(int64(s.Deadline.Left(now)))
}

// mergesInLog says whether an admission at now joins the newest entry. Merging
// only within a fixed grid keeps repeated merges from adding up their delays.
func (l *Limit) mergesInLog(r *ring, newest, now Micros) bool {
	if r.count >= exactLogEntries {
		cell := l.Period / exactLogEntries
		return newest/cell == now/cell
	}
	return r.count > 0 && r.sumWidth > 0 && newest == now
}

// closeLog returns the state that holds r, whose newest entry has that time.
func (l *Limit) closeLog(r *ring, newest Micros) State {
	if r.count == 0 {
		return State{}
	}
	return State{MonoDeadline(newest + l.Period), r.close()}
}

func (*logAlgorithm) accept(l Limit, s State, _ Now) bool {
	return acceptRing(s.Body, byteWidth(uint64(l.Period)))
}

func (*logAlgorithm) assess(l Limit, s State, now Now, d Demand) (out Standing) {
	var r ring
	l.openLog(&r, s, &now)
	out.Used = r.unitsFrom(0)
	out.Reset = s.Deadline.Left(&now)
	out.Growth = r.growth(d.Cost, l.mergesInLog(&r, s.Deadline.Time()-l.Period, now.Mono))
	if l.mustWait(out.Used, d.Cost) {
		out.Wait = out.Reset - Micros(r.age(r.lastToLeave(l.Max-d.Cost)))
	}
	return out
}

func (a *logAlgorithm) usage(l Limit, s State, now Now) int64 {
	return a.assess(l, s, now, Demand{}).Used
}

func (*logAlgorithm) charge(l Limit, s State, now Now, d Demand, spare []byte) State {
	var r ring
	l.openLog(&r, s, &now)
	newest := s.Deadline.Time() - l.Period
	if d.Cost < 0 {
		_, older := r.remove(r.count, -d.Cost)
		newest -= Micros(older)
	} else if cost := min(d.Cost, MaxUsage-r.unitsFrom(0)); cost > 0 {
		r.add(int64(now.Mono-newest), cost, l.mergesInLog(&r, newest, now.Mono), l.Max, spare)
		newest = now.Mono
	}
	return l.closeLog(&r, newest)
}

// backdate goes no further back than the newest entry, since a log grows only at its end.
func (*logAlgorithm) backdate(l Limit, s State, now Now, age Micros) Now {
	then := now.Mono - min(max(0, age), l.Period-1)
	if s.Body != nil {
		then = min(now.Mono, max(then, s.Deadline.Time()-l.Period))
	}
	return Now{Mono: then}
}

func (a *logAlgorithm) estimate(l Limit, used int64, reset Micros, now Now, spare []byte) State {
	s := a.charge(l, State{}, now, Demand{Cost: used}, spare)
	s.Deadline = MonoDeadline(now.Mono + min(reset, l.Period))
	return s
}

// receipt notes 1 if merging can move the charge's entry.
func (*logAlgorithm) receipt(l Limit, s State, now Now, d Demand) (noted facts, ok bool) {
	var r ring
	l.openLog(&r, s, &now)
	if r.count+1 >= exactLogEntries {
		noted[0] = 1
	}
	return noted, r.unitsFrom(0)+d.Cost <= MaxUsage
}

// findInLog returns the index just after the entry of a charge with that age. Merging moves an entry later, and on a replica
// its time can be a little off either way. In doubt it picks an older entry, which is safe because that leaves sooner.
func (l *Limit) findInLog(r *ring, age int64, mayHaveMerged bool) (end int) {
	end = r.firstYoungerThan(age)
	if end == r.count {
		return end
	}
	toNewer, toOlder := age-r.age(end), int64(l.Period)
	if end > 0 {
		toOlder = r.age(end-1) - age
	}
	if toNewer < int64(l.Period/exactLogEntries) && (toNewer < toOlder || mayHaveMerged && toOlder > 0) {
		return end + 1
	}
	return end
}

func (*logAlgorithm) cancel(l Limit, s State, now Now, r Receipt, units int64, since Credits, _ []byte) cancellation {
	if s.Body == nil || now.Mono-r.at >= l.Period {
		return r.unchanged(s)
	}
	var log ring
	l.openLog(&log, s, &now)
	newest := s.Deadline.Time() - l.Period
	end := l.findInLog(&log, int64(newest-r.at), r.facts[0] == 1)
	freed, older := log.remove(end, r.unrefunded(units, since))
	return cancellation{l.closeLog(&log, newest-Micros(older)), freed, r.facts}
}
