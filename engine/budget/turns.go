package budget

import "time"

const (
	// turnPrice covers a piece of work's input and replies, and a copy of each, unless they are large.
	turnPrice = 128 << 10
	// spareTurns is how many there are however little memory is left.
	spareTurns = 16
	// longestSpareTurn is when one passes on though its work has not ended, so that stalled work stops no other.
	longestSpareTurn = 500 * time.Millisecond
)

// Turns bounds the work that holds buffers while it waits, as for another node. Work beyond that waits without any.
type Turns struct {
	budget *Budget
	spare  chan struct{}
}

// Turn is leave for one piece of work. The zero Turn holds nothing.
type Turn struct {
	turns *Turns
	// passing is nil unless it is a spare one.
	passing *time.Timer
}

// NewTurns returns turns that b pays for.
func (b *Budget) NewTurns() *Turns { return &Turns{b, make(chan struct{}, spareTurns)} }

// Take waits for a turn, which the caller must End.
func (t *Turns) Take() Turn {
	if t.budget.Take(Waiting, turnPrice) {
		return Turn{turns: t}
	}
	t.spare <- struct{}{}
	t.budget.Add(Waiting, turnPrice)
	return Turn{t, time.AfterFunc(longestSpareTurn, func() { <-t.spare })}
}

// End gives the turn back, unless it has been.
func (t *Turn) End() {
	if t.turns == nil {
		return
	}
	t.turns.budget.Add(Waiting, -turnPrice)
	if t.passing != nil && t.passing.Stop() {
		<-t.turns.spare
	}
	*t = Turn{}
}
