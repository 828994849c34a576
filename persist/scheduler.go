package persist

import "github.com/cockroachdb/pebble/v2"

// scheduler lets one compaction run at a time, and none until Done is first called. Pebble would start one while it opens.
// If the opening then failed, it would free what that compaction uses, and the panic would end the process.
type scheduler struct {
	*pebble.ConcurrencyLimitScheduler
}

// newScheduler uses the only constructor that Pebble exports. It lacks a timer, which matters only to a limit that changes.
func newScheduler() scheduler {
	return scheduler{pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()}
}

// Register is for Pebble. The opening takes the one turn.
func (s scheduler) Register(goroutines int, db pebble.DBForCompaction) {
	s.ConcurrencyLimitScheduler.Register(goroutines, oneAtATime{db})
	s.TrySchedule()
}

type oneAtATime struct{ pebble.DBForCompaction }

func (oneAtATime) GetAllowedWithoutPermission() int { return 1 }
