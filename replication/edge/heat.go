package edge

import (
	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
)

// hotCalls is how many calls in one engine.LoanHorizon make a limit hot. It cools below half as many in the last two.
const hotCalls = 16

// heat finds a shard's hot limits in constant memory. A call on another limit of the same cell counts against the one there.
type heat [256]struct {
	mark, turn uint32
	calls      int32
}

func turnAt(mono limiter.Micros) uint32 { return uint32(mono / engine.LoanHorizon) }

// note counts a call, and says whether its limit is hot.
func (h *heat) note(name *engine.StateName, mono limiter.Micros) bool {
	hash := xxh3.HashSeed(name.Identity, name.Key.Hash()+uint64(name.DB))
	cell, mark, turn := &h[hash%uint64(len(h))], uint32(hash>>32), turnAt(mono)
	switch {
	case cell.turn != turn || cell.calls == 0:
		cell.mark, cell.turn, cell.calls = mark, turn, 1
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

// meter sums something over the last engine.LoanHorizon.
type meter struct {
	turn              uint32
	present, previous int64
}

func (m *meter) add(n int64, mono limiter.Micros) {
	switch turn := turnAt(mono); turn {
	case m.turn:
	case m.turn + 1:
		*m = meter{turn: turn, previous: m.present}
	default:
		*m = meter{turn: turn}
	}
	m.present = min(m.present+n, limiter.MaxCount)
}

func (m *meter) recent(mono limiter.Micros) int64 {
	m.add(0, mono)
	overlap := 1 - float64(mono%engine.LoanHorizon)/float64(engine.LoanHorizon)
	return m.present + int64(float64(m.previous)*overlap)
}
