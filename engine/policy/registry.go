package policy

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"limitd/engine/limiter"
	"limitd/engine/table"
)

// MaxPolicies bounds the names, each of which is a label in the metrics.
const MaxPolicies = 10_000

var (
	// ErrUnknown is wrapped by every error about a policy that does not exist.
	ErrUnknown = errors.New("unknown policy")
	// ErrNoRoom is the error of a new override when memory is full.
	ErrNoRoom = errors.New("no room for another override: used memory is at 'maxmemory', or too little is spare to copy so many")

	errTooMany = fmt.Errorf("there can be at most %d policies; give single keys their limits with FOR", MaxPolicies)
)

func unknown(name string) error { return fmt.Errorf("%w %s", ErrUnknown, quote(name)) }

// Host is what a Registry needs from the store that decides by it.
type Host struct {
	// Used is where overrides count their bytes.
	Used *atomic.Int64
	// HasRoom says whether a policy whose overrides take that many bytes when they are noted can have another.
	// followed says that another registry follows this one, and may need a whole copy.
	HasRoom func(noted int, followed bool) bool
	// Exclusively runs a function while no decision is under way. Every change is made
	// that way, so a decision reads the registry without a lock of its own.
	Exclusively func(func())
	// Note is told, within Exclusively, each value that a command sets, or nil for its removal.
	Note func(name, value []byte)
}

// Registry holds the policies and the server's mode.
type Registry struct {
	host Host
	// mu orders changes, and serves readers outside of decisions.
	mu sync.Mutex
	// policies is replaced, never changed, for the sake of Expect.
	policies atomic.Pointer[map[string]*Policy]
	mode     atomic.Uint32
	journal  journal
}

// NewRegistry returns a registry with no policies, in Enforce mode.
func NewRegistry(host Host) *Registry {
	r := &Registry{host: host}
	r.journal.registry = rand.Uint64() | 1
	r.policies.Store(&map[string]*Policy{})
	return r
}

// Close gives the registry's memory back.
func (r *Registry) Close() {
	for _, p := range *r.policies.Swap(&map[string]*Policy{}) {
		p.command.overrides.Load().discard()
		p.file.overrides.Load().discard()
	}
}

func (r *Registry) byName() map[string]*Policy { return *r.policies.Load() }

func (r *Registry) named(name string) *Policy { return r.byName()[name] }

// Resolve returns a policy and its limits for key, whose table.Hash is hash. It is for
// use during a decision.
func (r *Registry) Resolve(name []byte, hash uint64, key []byte) (*Policy, []limiter.Term, error) {
	p := r.byName()[string(name)]
	if !p.exists() {
		return nil, nil, unknown(string(name))
	}
	plan, _ := p.override(hash, key)
	switch {
	case plan == nil:
		plan, _ = p.plan()
	case plan.use == "":
	case r.named(plan.use).exists():
		plan, _ = r.named(plan.use).plan()
	default:
		// On a replica, the other policy may be only in the primary's file.
		return nil, nil, unknown(plan.use)
	}
	return p, plan.limits, nil
}

// Expect adds a key's overrides to a look-ahead. It is safe at any time.
func (r *Registry) Expect(ahead *table.Lookahead, name []byte, hash uint64) {
	if p := r.byName()[string(name)]; p != nil {
		ahead.Add(p.command.overrides.Load().keys, hash)
		ahead.Add(p.file.overrides.Load().keys, hash)
	}
}

// ServerMode returns the mode of every limit command.
func (r *Registry) ServerMode() Mode { return Mode(r.mode.Load()) }

// SetServerMode changes the mode of every limit command.
func (r *Registry) SetServerMode(mode Mode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host.Exclusively(func() {
		r.mode.Store(uint32(mode))
		r.note([]byte(serverModeName), []byte(mode.String()))
	})
}
