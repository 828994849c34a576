package script

import (
	"crypto/sha1"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"limitd/engine/budget"
	"limitd/internal/sys"
)

// The bounds of a Cache. Bytes are those of the source and an estimate for its compiled form.
const (
	MaxEvalScripts = 500
	MaxEvalBytes   = 64 << 20
	MaxLoadedBytes = 128 << 20
)

// ErrCacheFull is Load's answer past MaxLoadedBytes.
var ErrCacheFull = fmt.Errorf("ERR loaded scripts would exceed their limit of %d MiB; SCRIPT FLUSH frees it", MaxLoadedBytes>>20)

// Cache keeps compiled scripts: those of Load until Flush, and those of Eval while they
// are in use. It is safe for concurrent use. The text of each error is a whole reply.
type Cache struct {
	bySource, bySHA index
	bytes           atomic.Int64
	budget          *budget.Budget

	mu          sync.Mutex // for writers
	loaded      []*entry
	loadedBytes int64
	evaluated   []*entry // in the order in which they come up for eviction
}

// index finds entries by a text. Readers take no lock.
type index struct{ sync.Map }

func (x *index) find(key string) *entry {
	found, _ := x.Load(key)
	e, _ := found.(*entry)
	return e
}

type entry struct {
	*Script
	used   atomic.Bool // since it last came up for eviction
	loaded bool        // under Cache.mu
}

func (e *entry) size() int64 { return int64(len(e.source) + e.program.Bytes) }

// use writes only on a change, so that a hot script's cache line stays shared.
func (e *entry) use() *Script {
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e.Script
}

// NewCache returns an empty cache that charges b.
func NewCache(b *budget.Budget) *Cache { return &Cache{budget: b} }

// Eval finds or compiles a script, which Find then knows too.
func (c *Cache) Eval(source []byte) (*Script, error) {
	if e := c.bySource.find(sys.String(source)); e != nil {
		return e.use(), nil
	}
	if err := c.admitCompiling(source); err != nil {
		return nil, fmt.Errorf("OOM %w", err)
	}
	compiled, err := compile(string(source))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.bySHA.find(compiled.sha); e != nil {
		return compiled, nil
	}
	e := &entry{Script: compiled}
	c.makeRoom(e.size())
	c.add(e)
	c.evaluated = append(c.evaluated, e)
	return compiled, nil
}

// makeRoom evicts the oldest scripts of Eval, but gives those in use a second chance.
func (c *Cache) makeRoom(size int64) {
	chances := len(c.evaluated)
	for len(c.evaluated) >= MaxEvalScripts || len(c.evaluated) > 0 && c.Bytes()-c.loadedBytes+size > min(MaxEvalBytes, c.budget.Allowance()/8) {
		oldest := c.evaluated[0]
		c.evaluated = slices.Delete(c.evaluated, 0, 1)
		chances--
		if chances >= 0 && oldest.used.Swap(false) {
			c.evaluated = append(c.evaluated, oldest)
		} else {
			c.remove(oldest)
		}
	}
}

func (c *Cache) admitCompiling(source []byte) error {
	// The limit on tokens bounds what a long source takes.
	const most = 64 << 20
	if len(source) > longSource && c.budget.Room(budget.Work) < int64(min(compilingFactor*len(source), most)) {
		return fmt.Errorf("%w to compile so long a script", budget.ErrSpent)
	}
	return nil
}

// AdmitLoad returns an error if a small server has no memory to Load a new script. Load itself has one outcome on all servers.
func (c *Cache) AdmitLoad(source []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	most := c.budget.Allowance() / 4
	if e := c.bySource.find(sys.String(source)); e != nil && e.loaded {
		return nil
	} else if most >= MaxLoadedBytes || c.loadedBytes+2*int64(len(source)) <= most {
		return c.admitCompiling(source)
	}
	return fmt.Errorf("%w: loaded scripts may take %d MiB here, and SCRIPT FLUSH frees that", budget.ErrSpent, most>>20)
}

// Load compiles a script and keeps it until Flush.
func (c *Cache) Load(source []byte) (*Script, error) {
	e := c.bySource.find(sys.String(source))
	if e == nil {
		compiled, err := compile(string(source))
		if err != nil {
			return nil, err
		}
		e = &entry{Script: compiled}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.bySHA.find(e.sha)
	switch {
	case known != nil && known.loaded:
		return known.Script, nil
	case c.loadedBytes+e.size() > MaxLoadedBytes:
		return nil, ErrCacheFull
	case known != nil:
		e = known
		c.evaluated = slices.DeleteFunc(c.evaluated, func(other *entry) bool { return other == e })
	default:
		c.add(e)
	}
	e.loaded = true
	c.loaded, c.loadedBytes = append(c.loaded, e), c.loadedBytes+e.size()
	return e.Script, nil
}

func (c *Cache) add(e *entry) {
	c.bySource.Store(e.source, e)
	c.bySHA.Store(e.sha, e)
	c.bytes.Add(e.size())
	c.budget.Add(budget.Work, int(e.size()))
}

func (c *Cache) remove(e *entry) {
	c.bySource.Delete(e.source)
	c.bySHA.Delete(e.sha)
	c.bytes.Add(-e.size())
	c.budget.Add(budget.Work, -int(e.size()))
}

// Find returns the script with a SHA-1, in any letter case, or nil.
func (c *Cache) Find(sha []byte) *Script {
	e := c.bySHA.find(sys.String(sha))
	if e == nil && len(sha) == 2*sha1.Size {
		e = c.bySHA.find(strings.ToLower(sys.String(sha)))
	}
	if e == nil {
		return nil
	}
	return e.use()
}

// Unload forgets a script that Load kept.
func (c *Cache) Unload(sha string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.bySHA.find(sha); e != nil && e.loaded {
		c.remove(e)
		c.loaded, c.loadedBytes = slices.DeleteFunc(slices.Clone(c.loaded), func(other *entry) bool { return other == e }), c.loadedBytes-e.size()
	}
}

// Flush forgets every script.
func (c *Cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range slices.Concat(c.loaded, c.evaluated) {
		c.remove(e)
	}
	c.loaded, c.evaluated, c.loadedBytes = nil, nil, 0
}

// Loaded yields the scripts that Load had kept when the loop started, oldest first.
func (c *Cache) Loaded() iter.Seq[*Script] {
	return func(yield func(*Script) bool) {
		c.mu.Lock()
		loaded := c.loaded // only ever appended to or replaced
		c.mu.Unlock()
		for _, e := range loaded {
			if !yield(e.Script) {
				return
			}
		}
	}
}

// Bytes estimates the memory of the scripts that are kept.
func (c *Cache) Bytes() int64 { return c.bytes.Load() }
