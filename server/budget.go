package server

import (
	"sync/atomic"

	"limitd/engine"
)

// minBudget leaves room for a few commands of the largest size, however low the memory cap.
const minBudget = 32 << 20

// budget bounds one kind of buffer over all connections, at a sixteenth of the memory cap. It
// is apart from the keys' memory, so that slow clients cannot make a new key fail.
type budget struct {
	store *engine.Store
	used  atomic.Int64
}

func (b *budget) add(bytes int) { b.used.Add(int64(bytes)) }

func (b *budget) excess() int64 { return b.used.Load() - max(minBudget, b.store.MaxMemory()/16) }

func (b *budget) exceeded() bool { return b.excess() > 0 }
