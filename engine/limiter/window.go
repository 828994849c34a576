package limiter

// A fixed window's deadline is the end of the window. Its body is the usage, in
// as few bytes as hold it.

func windowUsage(s State, now *Now) int64 {
	if s.Deadline.time() <= now.WallHigh {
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

func (l *Limit) assessWindow(s State, now *Now, cost int64, out *Standing) {
	out.Used = windowUsage(s, now)
	if out.Used > 0 {
		out.Reset = s.Deadline.Left(now)
	}
	if l.mustWait(out.Used, cost) {
		out.Wait = out.Reset
	}
}

func (l *Limit) chargeWindow(s State, now *Now, cost int64, spare []byte) State {
	before := windowUsage(s, now)
	after := min(before+cost, MaxUsage)
	if after <= 0 {
		return State{}
	}
	if before == 0 {
		s.Deadline = WallDeadline(l.windowEnd(now))
	}
	s.Body = replace(s.Body, appendUint(spare[:0], uint64(after), byteWidth(uint64(after))))
	return s
}
