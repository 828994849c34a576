package policy

import (
	"errors"
	"fmt"
	"maps"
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
	ErrNoRoom = errors.New("no room for another override: used memory is at 'maxmemory'")

	errTooMany = fmt.Errorf("there can be at most %d policies; give single keys their limits with FOR", MaxPolicies)
)

func unknown(name string) error { return fmt.Errorf("%w %s", ErrUnknown, quote(name)) }

// Host is what a Registry needs from the store that decides by it.
type Host struct {
	// Used is where overrides count their bytes.
	Used *atomic.Int64
	// HasRoom says whether a policy whose overrides take that many bytes when they are noted can have another.
	HasRoom func(noted int) bool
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
	// gates is nil until there is a file. It is replaced, never changed.
	gates   atomic.Pointer[map[string]Gate]
	journal journal
}

// NewRegistry returns a registry with no policies, in Enforce mode.
func NewRegistry(host Host) *Registry {
	r := &Registry{host: host}
	r.journal.start()
	r.policies.Store(&map[string]*Policy{})
	return r
}

// Close gives the registry's memory back.
func (r *Registry) Close() {
	for _, p := range *r.policies.Swap(&map[string]*Policy{}) {
		for i := range p.layers {
			p.layers[i].overrides.Load().discard()
		}
	}
}

func (r *Registry) named(name string) *Policy { return (*r.policies.Load())[name] }

// Resolve returns a policy and its limits for key, whose table.Hash is hash. It is for
// use during a decision.
func (r *Registry) Resolve(name []byte, hash uint64, key []byte) (*Policy, []limiter.Term, error) {
	p := (*r.policies.Load())[string(name)]
	if !p.exists() {
		return nil, nil, unknown(string(name))
	}
	plan, _ := p.override(hash, key)
	if plan == nil {
		plan, _ = p.plan()
	} else if plan.use != "" {
		// On a replica, the other policy may be only in the primary's file.
		if used := r.named(plan.use); used.exists() {
			plan, _ = used.plan()
		} else {
			return nil, nil, unknown(plan.use)
		}
	}
	return p, plan.limits, nil
}

// Expect adds a key's overrides to a look-ahead. It is safe at any time.
func (r *Registry) Expect(ahead *table.Lookahead, name []byte, hash uint64) {
	if p := (*r.policies.Load())[string(name)]; p != nil {
		for i := range p.layers {
			if o := p.layers[i].overrides.Load(); o != nil {
				ahead.Add(o.keys, hash)
			}
		}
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

// change edits the command layer of a policy, which it adds or drops as need be.
func (r *Registry) change(name string, edit func(*layer)) {
	p := r.named(name)
	if p == nil {
		p = &Policy{name: name}
		next := maps.Clone(*r.policies.Load())
		next[name] = p
		r.policies.Store(&next)
	}
	r.host.Exclusively(func() { edit(&p.layers[FromCommand]) })
	if p.layers[FromCommand].isEmpty() {
		var unused *overrides
		r.host.Exclusively(func() { unused = p.layers[FromCommand].overrides.Swap(nil) })
		unused.discard()
		if !p.exists() {
			next := maps.Clone(*r.policies.Load())
			delete(next, name)
			r.policies.Store(&next)
		}
	}
}

// Set gives a policy its limits. Its mode and overrides stay.
func (r *Registry) Set(name string, plan *Plan) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := CheckName(name); err != nil {
		return err
	}
	if plan.use != "" {
		return errUseInPolicy
	}
	if r.named(name) == nil && len(*r.policies.Load()) >= MaxPolicies {
		return errTooMany
	}
	r.change(name, func(l *layer) {
		l.plan = plan
		r.note([]byte(limitsPrefix+name), []byte(plan.text))
	})
	return nil
}

// SetMode changes a policy's mode.
func (r *Registry) SetMode(name string, mode Mode) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.named(name).exists() {
		return unknown(name)
	}
	r.change(name, func(l *layer) {
		l.mode, l.hasMode = mode, true
		r.note([]byte(modePrefix+name), []byte(mode.String()))
	})
	return nil
}

// SetOverride replaces a policy's limits for one key.
func (r *Registry) SetOverride(name string, key []byte, plan *Plan) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.override(name, key, plan, r.hasRoomFor(name, key))
}

// SetAgreedOverride is SetOverride however full memory is, so that it has the same outcome on all nodes of a cluster.
func (r *Registry) SetAgreedOverride(name string, key []byte, plan *Plan) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.override(name, key, plan, true)
}

// HasRoomFor says whether memory allows an override for key.
func (r *Registry) HasRoomFor(name string, key []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hasRoomFor(name, key)
}

func (r *Registry) hasRoomFor(name string, key []byte) bool {
	p := r.named(name)
	if p == nil {
		return r.host.HasRoom(0)
	}
	l := &p.layers[FromCommand]
	return l.has(key) || r.host.HasRoom(l.overrides.Load().notedSize())
}

func (r *Registry) override(name string, key []byte, plan *Plan, hasRoom bool) error {
	switch {
	case !r.named(name).exists():
		return unknown(name)
	case plan.use != "" && !r.named(plan.use).exists():
		return unknown(plan.use)
	case !hasRoom:
		return ErrNoRoom
	}
	if err := limiter.CheckKey(key); err != nil {
		return err
	}
	r.change(name, func(l *layer) {
		l.setOverride(r.host.Used, key, plan)
		r.note(overrideName(name, key), []byte(plan.text))
	})
	return nil
}

// DeleteOverride removes what a command set for one key, and says whether there was any.
func (r *Registry) DeleteOverride(name string, key []byte) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch p := r.named(name); {
	case p == nil:
		return false, unknown(name)
	case p.layers[FromCommand].has(key):
		r.change(name, func(l *layer) {
			l.overrides.Load().remove(key)
			r.note(overrideName(name, key), nil)
		})
		return true, nil
	case p.layers[FromFile].has(key):
		return false, fmt.Errorf("the override for %s comes from the policy file; remove it there", limiter.Quote(key))
	}
	return false, nil
}

// Delete removes all that commands set for a policy, and says whether there was any.
func (r *Registry) Delete(name string) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.named(name)
	switch {
	case p == nil:
		return false, nil
	case p.layers[FromCommand].isEmpty():
		return false, fmt.Errorf("policy %s comes from the policy file; remove it there", quote(name))
	case p.layers[FromFile].plan == nil:
		if user, _ := r.userOf(func(used string) bool { return used == name }, name); user != "" {
			return false, fmt.Errorf("policy %s is in USE by an override of %s; delete that first", quote(name), quote(user))
		}
	}
	var unused *overrides
	r.change(name, func(l *layer) {
		for stored := range p.stored {
			r.note(stored, nil)
		}
		l.settings, unused = settings{}, l.overrides.Swap(nil)
	})
	unused.discard()
	return true, nil
}

// userOf finds a policy, other than except, with an override from a command that USEs a
// policy which is going. The file's overrides only ever name the file's policies.
func (r *Registry) userOf(going func(string) bool, except string) (user, used string) {
	for name, p := range *r.policies.Load() {
		for used := range p.layers[FromCommand].uses {
			if name != except && name != used && going(used) {
				return name, used
			}
		}
	}
	return "", ""
}

// InstallText is Install for a file that is not parsed yet.
func (r *Registry) InstallText(path string, text []byte) error {
	f, err := ParseFile(path, text, r.host.Used)
	if err != nil {
		return err
	}
	return r.Install(f)
}

// Install replaces the file layer of every policy, or changes nothing. It consumes f.
func (r *Registry) Install(f *File) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := map[string]*Policy{}
	for name, p := range *r.policies.Load() {
		if f.policies[name] != nil || !p.layers[FromCommand].isEmpty() {
			next[name] = p
		}
	}
	for name := range f.policies {
		if next[name] == nil {
			next[name] = &Policy{name: name}
		}
	}
	going := func(name string) bool {
		return f.policies[name] == nil && (next[name] == nil || next[name].layers[FromCommand].plan == nil)
	}
	if user, used := r.userOf(going, ""); user != "" {
		f.Discard()
		return fmt.Errorf("%s: %w", f.path, missingUse(user, used))
	}
	if len(next) > MaxPolicies {
		f.Discard()
		return fmt.Errorf("%s: %w", f.path, errTooMany)
	}

	r.journal.setFile(f.text)
	var unused []*overrides
	r.host.Exclusively(func() {
		r.gates.Store(f.gates())
		for _, p := range *r.policies.Swap(&next) {
			l := &p.layers[FromFile]
			l.settings, unused = settings{}, append(unused, l.overrides.Swap(nil))
		}
		for name, from := range f.policies {
			p := next[name]
			p.layers[FromFile].settings = from.settings
			p.layers[FromFile].overrides.Store(from.overrides)
		}
	})
	for _, o := range unused {
		o.discard()
	}
	return nil
}
