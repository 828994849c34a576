package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"limitd/engine/budget"
)

// ErrOutOfMemory is the error of a call that needs memory which the cap does not allow.
var ErrOutOfMemory = errors.New("command not allowed when used memory > 'maxmemory'; limits that exist go on")

// shortage is an ErrOutOfMemory that does not come from the cap.
type shortage string

func (s shortage) Error() string { return string(s) }
func (shortage) Unwrap() error   { return ErrOutOfMemory }

var (
	errReplicaFull    error = shortage("a node that keeps this one's replicas is at its 'maxmemory'; limits that exist go on")
	errChangesPileUp  error = shortage(budget.ErrSpent.Error() + ", while earlier writes wait for the disk or a replica")
	errTooLargeToShip error = shortage(budget.ErrSpent.Error() + " to let so large a value grow, since it has to be copied whole at times")
)

// WhenFull is what happens to a new key when memory is full.
type WhenFull uint32

// The choices.
const (
	// Refuse gives ErrOutOfMemory, and drops nothing.
	Refuse WhenFull = iota
	// Evict drops the keys that are nearest to new.
	Evict
)

var whenFullNames = [...]string{Refuse: "refuse", Evict: "evict"}

// String returns the choice's name.
func (w WhenFull) String() string { return whenFullNames[w] }

// Set reads a choice by its name.
func (w *WhenFull) Set(name string) error {
	for choice, known := range whenFullNames {
		if strings.EqualFold(name, known) {
			*w = WhenFull(choice)
			return nil
		}
	}
	return fmt.Errorf("use %s or %s", Refuse, Evict)
}

// MinMemory is the lowest cap: what each shard needs for its first keys, and some more.
const MinMemory = 1 << 20

// memory meters the tables. The last tenth under the cap is a reserve from which limits
// that exist can grow. Hidden records may take half of it.
type memory struct {
	max      atomic.Int64
	whenFull atomic.Uint32
	used     atomic.Int64
	// congested says that changes on their way to the disk or a replica have taken all memory that can be spared.
	congested atomic.Bool
	// lead is how much fuller than this node the fullest one is that keeps copies for it.
	lead   atomic.Int64
	budget *budget.Budget
}

// fullest is what decides whether a write has room. Every write goes to a replica too, which cannot refuse it.
func (m *memory) fullest() int64 {
	used := m.used.Load()
	if lead := m.lead.Load(); lead > 0 {
		used += max(0, lead-m.budget.Borrowed())
	}
	return used
}

func (m *memory) reserveStart() int64 { return m.max.Load() / 10 * 9 }

func (m *memory) evicts() bool { return WhenFull(m.whenFull.Load()) == Evict }

func (m *memory) inReserve() bool { return m.used.Load() >= m.reserveStart() }

func (m *memory) roomToGrow(bytes int) bool { return m.fullest()+int64(bytes) < m.max.Load() }

// Under eviction, MakeRoom has just cleared the reserve, and a key that raced it may use it.
func (m *memory) roomForNewKey() bool {
	return (m.fullest() < m.reserveStart() || m.evicts() && m.roomToGrow(0)) && !m.congested.Load()
}

// refusal returns the reason why there is no room for a new key or id, with that many bytes.
func (m *memory) refusal(bytes int) error {
	if m.congested.Load() && !m.inReserve() {
		return errChangesPileUp
	}
	return m.noRoom(bytes)
}

// noRoom returns the reason why that many bytes do not fit.
func (m *memory) noRoom(bytes int) error {
	if m.lead.Load() > 0 && m.used.Load()+int64(bytes) < m.reserveStart() {
		return errReplicaFull
	}
	return ErrOutOfMemory
}

// SetReplicaLead has writes refused as if DataMemory were that many bytes more. Nothing is evicted for them.
func (s *Store) SetReplicaLead(bytes int64) { s.memory.lead.Store(bytes) }

// MaxMemory returns the cap in bytes.
func (s *Store) MaxMemory() int64 { return s.memory.max.Load() }

// ReserveStart returns the memory in use from which new keys are refused, or others evicted.
func (s *Store) ReserveStart() int64 { return s.memory.reserveStart() }

// SetMaxMemory changes the cap.
func (s *Store) SetMaxMemory(bytes int64) { s.memory.max.Store(bytes) }

// WhenFull returns what happens at the cap.
func (s *Store) WhenFull() WhenFull { return WhenFull(s.memory.whenFull.Load()) }

// SetWhenFull changes what happens at the cap.
func (s *Store) SetWhenFull(w WhenFull) { s.memory.whenFull.Store(uint32(w)) }

// UsedMemory returns the bytes that count against the cap.
func (s *Store) UsedMemory() int64 { return s.memory.used.Load() }

// DataMemory is UsedMemory without what the budget has borrowed for the moment.
func (s *Store) DataMemory() int64 { return s.UsedMemory() - s.budget.Borrowed() }

// Admit returns ErrOutOfMemory unless there is room to write that many bytes to keys, each of which may be new.
// As with limits, keys that exist may use the reserve.
func (tx *Tx) Admit(db int, keys []Key, bytes int) error {
	m := &tx.store.memory
	switch {
	case tx.admitted:
		return nil
	case bytes >= heavyWrite && m.congested.Load():
		return errChangesPileUp
	case !tx.canShip(db, keys):
		return errTooLargeToShip
	case m.fullest()+int64(bytes) < m.reserveStart() && !m.congested.Load():
		return nil
	case !m.roomToGrow(bytes):
		return m.noRoom(bytes)
	}
	for i := range keys {
		if (!m.evicts() || m.congested.Load()) && tx.Open(db, &keys[i]).Type == None {
			return m.refusal(bytes)
		}
	}
	return nil
}

// AdmitNewState returns an error unless there is room for a state that does not exist yet.
func (tx *Tx) AdmitNewState() error {
	if m := &tx.store.memory; !tx.admitted && !m.roomForNewKey() {
		return m.refusal(0)
	}
	return nil
}

// AdmitGrowth returns an error unless a state can grow by that many bytes, while others grow by besides.
func (tx *Tx) AdmitGrowth(p *StateRef, bytes, besides int) error {
	switch {
	case tx.admitted:
	case !tx.canRebuild(p.shard, bytes):
		return errTooLargeToShip
	case !tx.store.memory.roomToGrow(bytes + besides):
		return ErrOutOfMemory
	}
	return nil
}

// AdmitHidden returns an error unless there is room for another hidden record.
func (tx *Tx) AdmitHidden() error {
	m := &tx.store.memory
	if tx.admitted || m.roomToGrow(int(m.max.Load()/20)) && !m.congested.Load() {
		return nil
	}
	return m.refusal(0)
}

// CountMemory adds bytes that are held outside the store, and may be negative, to what counts against its cap.
func (s *Store) CountMemory(bytes int64) { s.memory.used.Add(bytes) }

// AdmitAll stops full memory from refusing anything more in tx, which could otherwise be left half done.
func (tx *Tx) AdmitAll() { tx.admitted = true }
