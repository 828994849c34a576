package edge

import (
	"github.com/zeebo/xxh3"

	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/replication/remote"
)

// hotCalls is how many calls in one remote.GrantHorizon make a limit hot. It cools below half as many in the last two.
const hotCalls = 16

// heat finds a shard's hot limits in constant memory. A call on another limit of the same cell counts against the one there.
type heat [256]struct {
	mark, period uint32
	calls        int32
}

func periodAt(mono limiter.Micros) uint32 { return uint32(mono / remote.GrantHorizon) }

// note counts a call, and says whether its limit is hot.
func (h *heat) note(name *decide.StateName, mono limiter.Micros) bool {
	hash := xxh3.HashSeed(name.Identity, name.Key.Hash()+uint64(name.DB))
	cell := &h[hash%uint64(len(h))]
	mark := uint32(hash >> 32)
	period := periodAt(mono)
	switch {
	case cell.period != period || cell.calls == 0:
		cell.mark = mark
		cell.period = period
		cell.calls = 1
	case cell.mark != mark:
		cell.calls--
	default:
		cell.calls++
		if cell.calls >= hotCalls {
			cell.calls = 0
			return true
		}
	}
	return false
}

// meter sums something over the last remote.GrantHorizon.
type meter struct {
	period            uint32
	present, previous int64
}

func (m *meter) add(n int64, mono limiter.Micros) {
	switch period := periodAt(mono); period {
	case m.period:
	case m.period + 1:
		*m = meter{period: period, previous: m.present}
	default:
		*m = meter{period: period}
	}
	m.present = min(m.present+n, limiter.MaxCount)
}

func (m *meter) recent(mono limiter.Micros) int64 {
	m.add(0, mono)
	overlap := 1 - float64(mono%remote.GrantHorizon)/float64(remote.GrantHorizon)
	return m.present + int64(float64(m.previous)*overlap)
}
