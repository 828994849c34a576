package app_test

import (
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"
)

// dice make a run's choices. No two goroutines share any, so no choice depends on which goroutine runs first.
type dice struct{ *rand.Rand }

// split returns dice for another goroutine.
func (d dice) split() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }

// diceFor returns dice that depend only on the seed and a name.
func (r *run) diceFor(name string) dice {
	return dice{rand.New(rand.NewPCG(r.seed, xxh3.HashString(name)))}
}

// between draws to the nanosecond, so that two events hardly ever fall on one instant.
func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
