package limiter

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

func (l *Limit) assessLog(s State, now *Now, cost int64, out *Standing) {
	var r ring
	l.openLog(&r, s, now)
	out.Used, out.Reset = r.unitsFrom(0), s.Deadline.Left(now)
	out.Growth = r.growth(cost, l.mergesInLog(&r, s.Deadline.time()-l.Period, now.Mono))
	if l.mustWait(out.Used, cost) {
		out.Wait = out.Reset - Micros(r.age(r.lastToLeave(l.Max-cost)))
	}
}

func (l *Limit) chargeLog(s State, now *Now, cost int64, spare []byte) State {
	var r ring
	l.openLog(&r, s, now)
	newest := s.Deadline.time() - l.Period
	if cost < 0 {
		newest -= Micros(r.refund(-cost))
	} else if cost = min(cost, MaxUsage-r.unitsFrom(0)); cost > 0 {
		r.add(int64(now.Mono-newest), cost, l.mergesInLog(&r, newest, now.Mono), l.Max, spare)
		newest = now.Mono
	}
	if r.count == 0 {
		return State{}
	}
	return State{MonoDeadline(newest + l.Period), r.close()}
}
