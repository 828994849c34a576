package policy

import (
	"fmt"
	"maps"

	"limitd/engine/limiter"
)

// change edits the command layer of a policy, which it adds or drops as need be.
func (r *Registry) change(name string, edit func(*layer)) {
	p := r.named(name)
	if p == nil {
		p = r.newPolicy(name)
		next := maps.Clone(r.byName())
		next[name] = p
		r.policies.Store(&next)
	}
	r.host.Exclusively(func() { edit(&p.command) })
	if p.command.isEmpty() && !p.exists() {
		next := maps.Clone(r.byName())
		delete(next, name)
		r.policies.Store(&next)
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
	if r.named(name) == nil && len(r.byName()) >= MaxPolicies {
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
	if !r.HasRoomFor(name, key) {
		return ErrNoRoom
	}
	return r.SetAgreedOverride(name, key, plan)
}

// HasRoomFor says whether memory allows an override for key.
func (r *Registry) HasRoomFor(name string, key []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.named(name)
	if p == nil {
		return r.host.HasRoom(0, r.journal.followed)
	}
	return p.command.has(key) || r.host.HasRoom(p.command.overrides.Load().notedSize(), r.journal.followed)
}

// SetAgreedOverride is SetOverride however full memory is, so that it has the same outcome on all nodes of a cluster.
func (r *Registry) SetAgreedOverride(name string, key []byte, plan *Plan) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.named(name).exists():
		return unknown(name)
	case plan.use != "" && !r.named(plan.use).exists():
		return unknown(plan.use)
	}
	if err := limiter.CheckKey(key); err != nil {
		return err
	}
	r.change(name, func(l *layer) {
		l.overrides.Load().set(key, plan)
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
	case p.command.has(key):
		r.change(name, func(l *layer) {
			l.overrides.Load().remove(key)
			r.note(overrideName(name, key), nil)
		})
		return true, nil
	case p.file.has(key):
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
	case p.command.isEmpty():
		return false, fmt.Errorf("policy %s comes from the policy file; remove it there", quote(name))
	case p.file.plan == nil:
		if user, _ := r.userOf(func(used string) bool { return used == name }, name); user != "" {
			return false, fmt.Errorf("policy %s is in USE by an override of %s; delete that first", quote(name), quote(user))
		}
	}
	defer p.command.overrides.Load().discard()
	r.change(name, func(l *layer) {
		for stored := range p.stored {
			r.note(stored, nil)
		}
		l.settings = settings{}
		l.overrides.Store(newOverrides(r.host.Used))
	})
	return true, nil
}

// userOf finds a policy, other than except, with an override from a command that USEs a
// policy which is going. The file's overrides only ever name the file's policies.
func (r *Registry) userOf(going func(string) bool, except string) (user, used string) {
	for name, p := range r.byName() {
		for _, plan := range p.command.overrides.Load().plans.Values {
			if plan.Plan != nil && plan.use != "" && name != except && name != plan.use && going(plan.use) {
				return name, plan.use
			}
		}
	}
	return "", ""
}
