package edge

import "limitd/engine"

// Source is what a call was decided by.
type Source uint8

// The sources.
const (
	FromUpstream Source = iota
	// FromAllowance is a local quota, and covers a remembered denial too.
	FromAllowance
	FromFallback

	// NumSources is the length of an array that is indexed by Source.
	NumSources = int(FromFallback) + 1
)

// String returns the name that INFO and the metrics use.
func (s Source) String() string {
	return [...]string{FromUpstream: "upstream", FromAllowance: "allowance", FromFallback: "fallback"}[s]
}

// Status describes an edge.
type Status struct {
	// Address is the one in use. It is empty if there is none, and Err then says why.
	Address string
	Err     error
	// SlotsDown counts those whose calls follow the fallback.
	SlotsDown int
	// Edges is how many the edge takes there to be.
	Edges int64
	// HotLimits counts the limits that have a local quota, and Unreported those that the upstream has yet to hear of.
	HotLimits, Unreported int64
	// Requests counts the calls, grants, returns and reports that went to the upstream, and RefusedReports the reports that it
	// had no room for, or found another type of key for.
	Requests, RefusedReports int64
	Answers                  [NumSources]uint64
}

// State is up, down, or recovering while the upstream answers but some slots still go without it.
func (s *Status) State() string {
	switch {
	case s.Address == "":
		return "down"
	case s.SlotsDown > 0:
		return "recovering"
	}
	return "up"
}

// Status takes no lock.
func (e *Edge) Status() *Status {
	status := &Status{
		Edges:          e.census.edges.Load(),
		HotLimits:      e.hotLimits.Load(),
		Unreported:     e.unreported.Load(),
		Requests:       e.requests.Load(),
		RefusedReports: e.refusedReports.Load(),
	}
	if s := e.session.Load(); s != nil {
		status.Address = s.address
	} else if err := e.failure.Load(); err != nil {
		status.Err = *err
	}
	for i := range e.shards {
		if e.shards[i].state() != Connected {
			status.SlotsDown += engine.SlotsPerShard
		}
		for source := range status.Answers {
			status.Answers[source] += e.shards[i].answers[source].Load()
		}
	}
	return status
}
