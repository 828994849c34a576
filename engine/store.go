// Package engine is the keyspace: sharded tables with their locks, transactions, expiry and memory cap.
package engine

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/engine/feed"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/engine/table"
)

// Databases is the number of separate keyspaces.
const Databases = 16

// space numbers the tables of a shard: first each database's keys, then each
// database's hidden records.
type space = uint8

const spaceCount = 2 * Databases

func keySpace(db int) space { return space(db) }
func idSpace(db int) space  { return space(Databases + db) }

// shard holds the keys of a run of slots.
type shard struct {
	mu sync.Mutex
	// handovers counts the times that a Tx has got mu after waiting for it.
	handovers atomic.Uint32
	// now is the latest time at which anything happened here.
	now         limiter.Now
	feed        shardFeed
	watches     map[watchName]*watched
	mostWatches int
	epochs      epochs
	// expired and evicted count keys.
	expired, evicted uint64
	tables           [spaceCount]table.Table
	boxes            [Databases]boxes
	_                [64]byte // keeps the next shard's lock off these cache lines
}

// Config sets a Store up.
type Config struct {
	Clock     Clock
	MaxMemory int64
	WhenFull  WhenFull
	// Available is all the memory that the process can have, or 0 if it has no bound.
	Available int64
}

// Store is the local keyspace. It is safe for concurrent use.
type Store struct {
	shards        [ShardCount]shard
	clock         Clock
	memory        memory
	budget        *budget.Budget
	policies      *policy.Registry
	evictor       evictor
	expirer       expirer
	feed          *feed.Feed
	catalogs      [catalogCount]Catalog
	catalogsApart bool
	lockChecks    lockChecks
	// served is the shards that this node decides for, and servedUntil the monotonic time at which it stops.
	served      atomic.Uint64
	servedUntil atomic.Int64
}

// New returns an empty store. Run its Maintain to have expired keys removed.
func New(config Config) *Store {
	s := &Store{clock: config.Clock}
	s.served.Store(uint64(AllShards))
	s.ServeUntil(math.MaxInt64)
	s.startEpochs(AllShards)
	s.budget = budget.New(&s.memory.used, &s.memory.max, config.Available)
	s.memory.budget = s.budget
	s.feed = feed.New(&feedSource{Store: s}, s.budget, &s.memory.congested)
	for i := range s.shards {
		sh := &s.shards[i]
		sh.feed.feed = s.feed
		for sp := range sh.tables {
			sh.tables[sp] = *table.New(&s.memory.used)
		}
		for db := range sh.boxes {
			sh.boxes[db].used = &s.memory.used
		}
	}
	s.SetMaxMemory(config.MaxMemory)
	s.SetWhenFull(config.WhenFull)
	s.policies = policy.NewRegistry(policy.Host{
		Used: &s.memory.used, HasRoom: s.hasRoomForOverride, Exclusively: s.exclusively,
		Note: func(name, value []byte) { s.Note(PolicyCatalog, name, value) },
	})
	s.Attach(PolicyCatalog, s.policies)
	return s
}

// Policies returns the store's policies and modes.
func (s *Store) Policies() *policy.Registry { return s.policies }

// Budget returns the meter of all memory beside the data.
func (s *Store) Budget() *budget.Budget { return s.budget }

// Close gives the store's memory back. Nothing may use the store afterwards.
func (s *Store) Close() {
	for sh := range s.eachShard {
		for sp := range space(spaceCount) {
			sh.clear(sp)
		}
	}
	s.policies.Close()
}

// eachShard yields the shards, each while it is locked.
func (s *Store) eachShard(yield func(*shard) bool) {
	for i, more := 0, true; more && i < ShardCount; i++ {
		s.shards[i].mu.Lock()
		more = yield(&s.shards[i])
		s.shards[i].mu.Unlock()
	}
}

// exclusively runs f while no call is being decided.
func (s *Store) exclusively(f func()) {
	var tx Tx
	s.Begin(&tx, AllShards, s.Now())
	defer tx.End()
	f()
}

// Tx is exclusive access to some shards, at one frozen time. Its methods take only keys
// of those shards. Reusing a Tx reuses its buffers.
type Tx struct {
	store  *Store
	shards ShardSet
	now    limiter.Now
	// wrote says that a record has been changed.
	wrote bool
	// admitted says that full memory refuses nothing more.
	admitted bool
	undo     undoLog
	work     scratch
}

// scratch is the working memory of a Tx.
type scratch struct {
	loose  StateRef
	hidden Hidden
	// hiddenMoves counts the writes that may have moved hidden records.
	hiddenMoves   uint64
	item          Item
	value, packed []byte
	spare         [1 << 10]byte
}

// maxKeptBuffer is the largest buffer that a Tx keeps for reuse.
const maxKeptBuffer = 64 << 10

func (w *scratch) keepValue(value []byte) {
	if cap(value) <= maxKeptBuffer {
		w.value = value
	}
}

// Begin locks shards for tx. Every Tx locks in the same order, so none can deadlock.
// Its time is at, unless it had to wait, or one of the shards has already seen a later one.
func (s *Store) Begin(tx *Tx, shards ShardSet, at Instant) {
	tx.store, tx.shards, tx.wrote, tx.admitted = s, shards, false, false
	tx.now = at.clocks()
	for rest := shards; rest != 0; rest &= rest - 1 {
		sh := s.lowest(rest)
		if !sh.mu.TryLock() {
			s.awaitLock(sh, shards&^rest)
			tx.now.Advance(new(s.Now().clocks()))
		}
		tx.now.Advance(&sh.now)
	}
}

// End unlocks the shards.
func (tx *Tx) End() {
	for rest := tx.shards; rest != 0; rest &= rest - 1 {
		sh := tx.store.lowest(rest)
		sh.now = tx.now
		sh.mu.Unlock()
	}
	tx.shards = 0
	if tx.undo.used {
		tx.undo.reset()
	}
}

func (s *Store) lowest(set ShardSet) *shard {
	return &s.shards[uint(bits.TrailingZeros64(uint64(set)))%ShardCount]
}

// Wrote says whether tx has changed anything.
func (tx *Tx) Wrote() bool { return tx.wrote }

// Now returns the frozen time.
func (tx *Tx) Now() Instant { return Instant{tx.now.Mono, tx.now.Wall} }

// Clocks returns the frozen time as the algorithms take it.
func (tx *Tx) Clocks() *limiter.Now { return &tx.now }

// Lookahead loads the records of keys that are about to be used into the cache.
type Lookahead = table.Lookahead

// Expect adds a key to a look-ahead. It takes no lock.
func (s *Store) Expect(ahead *Lookahead, db int, key *Key) {
	ahead.Add(&s.shards[key.Shard()].tables[keySpace(db)], key.hash)
}

// ExpectOverride adds the key's override in a policy to a look-ahead.
func (s *Store) ExpectOverride(ahead *Lookahead, policyName []byte, key *Key) {
	s.policies.Expect(ahead, policyName, key.hash)
}
