package limiter

// FixedWindow counts the units in each window of the clock or the calendar.
const FixedWindow Algorithm = 4

var fixedWindow = &windowAlgorithm{timed{description{
	number: FixedWindow, name: "fixed_window", closes: true, canGrantAhead: true, onWallClock: true,
	command: &command{
		name: "window", maxName: "limit", valueName: "window", example: "1000 day", options: []string{"TZ zone", "FROM date"},
		summary: "Allows at most the limit in each fixed window of the clock or the calendar.",
		notes:   "`TZ` and `FROM` go with the bare words `day`, `week`, `month` and `year`.",
	},
}}}

// A fixed window's deadline is the end of the window. Its body is the usage, in
// as few bytes as hold it.
type windowAlgorithm struct{ timed }

func windowUsage(s State, now *Now) int64 {
	if s.Deadline.Time() <= now.WallHigh {
		return 0
	}
	return int64(readUint(s.Body))
}

func (l *Limit) windowEnd(now *Now) Micros {
	if l.Calendar.Unit != NoCalendar {
		return l.Calendar.nextStart(now.WallHigh)
	}
	return now.WallHigh - now.WallHigh%l.Period + l.Period
}

// ClosesIn returns the time until the window of l closes, or most if that is sooner or l has none that Closes.
func (l *Limit) ClosesIn(now *Now, most Micros) Micros {
	if l.Closes() {
		return min(most, l.windowEnd(now)-now.Wall)
	}
	return most
}

func (a *windowAlgorithm) parse(l Limit, value []byte) (Limit, error) {
	for unit := CalendarDay; unit <= CalendarYear; unit++ {
		if IsWord(value, unit.String()) {
			l.Calendar.Unit = unit
			l.Period = calendarUnits[unit].nominal
			return l, nil
		}
	}
	return a.timed.parse(l, value)
}

func (*windowAlgorithm) text(l Limit) string {
	if l.Calendar.Unit != NoCalendar {
		return l.Calendar.text()
	}
	return durationText(l.Period)
}

func (*windowAlgorithm) accept(_ Limit, s State, _ Now) bool {
	return len(s.Body) <= 8 && readUint(s.Body)-1 < MaxUsage
}

func (*windowAlgorithm) assess(l Limit, s State, now Now, d Demand) (out Standing) {
	out.Used = windowUsage(s, &now)
	if out.Used > 0 {
		out.Reset = s.Deadline.Left(&now)
	}
	if l.mustWait(out.Used, d.Cost) {
		out.Wait = out.Reset
	}
	return out
}

func (*windowAlgorithm) usage(_ Limit, s State, now Now) int64 { return windowUsage(s, &now) }

func (*windowAlgorithm) charge(l Limit, s State, now Now, d Demand, spare []byte) State {
	before := windowUsage(s, &now)
	after := min(before+d.Cost, MaxUsage)
	if after <= 0 {
		return State{}
	}
	if before == 0 {
		s.Deadline = WallDeadline(l.windowEnd(&now))
	}
	s.Body = replace(s.Body, appendUint(spare[:0], uint64(after), byteWidth(uint64(after))))
	return s
}

func (*windowAlgorithm) backdate(_ Limit, _ State, now Now, _ Micros) Now { return now }

func (a *windowAlgorithm) estimate(l Limit, used int64, reset Micros, now Now, spare []byte) State {
	if l.windowEnd(&now)-now.Wall > reset+l.Period/2 {
		return State{} // that window has closed on the way
	}
	return a.charge(l, State{}, now, Demand{Cost: used}, spare)
}

// receipt notes the end of the window, and the usage just after the charge.
func (*windowAlgorithm) receipt(l Limit, s State, now Now, d Demand) (facts, bool) {
	before := windowUsage(s, &now)
	end := s.Deadline.Time()
	if before == 0 {
		end = l.windowEnd(&now)
	}
	return facts{uint64(end), uint64(before + d.Cost)}, before+d.Cost <= MaxUsage
}

// cancel frees no more than the lowest usage since the charge, with the bounds of a bucket that does not refill.
func (a *windowAlgorithm) cancel(l Limit, s State, now Now, r Receipt, units int64, since Credits, spare []byte) cancellation {
	end, after := Micros(r.facts[0]), int64(min(r.facts[1], MaxUsage))
	lowest := max(r.Units, after-since.Cancelled) - since.Refunded
	freed := min(units, lowest, windowUsage(s, &now))
	if freed <= 0 || end != s.Deadline.Time() {
		return r.unchanged(s)
	}
	return cancellation{a.charge(l, s, now, Demand{Cost: -freed}, spare), freed, facts{uint64(end), uint64(max(0, after-freed))}}
}
