package policy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// What commands set is noted under these names, so that it can be stored. A policy's name has no
// spaces.
//
//	mode                   the server's mode, as its name
//	mode POLICY            a policy's mode, as its name
//	limits POLICY          a policy's limits, as text
//	override POLICY KEY    an override, as text
const (
	serverModeName = "mode"
	modePrefix     = "mode "
	limitsPrefix   = "limits "
	overridePrefix = "override "
)

func overrideName(policy string, key []byte) []byte {
	return append([]byte(overridePrefix+policy+" "), key...)
}

// stored yields what commands set for the policy.
func (p *Policy) stored(yield func(name, value []byte) bool) {
	l := &p.command
	if l.plan != nil && !yield([]byte(limitsPrefix+p.name), []byte(l.plan.text)) ||
		l.hasMode && !yield([]byte(modePrefix+p.name), []byte(l.mode.String())) {
		return
	}
	for key, plan := range l.overrides.Load().all {
		if !yield(overrideName(p.name, key), []byte(plan.text)) {
			return
		}
	}
}

// All yields everything that commands set, as it was noted.
func (r *Registry) All(yield func(name, value []byte) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored(yield)
}

func (r *Registry) stored(yield func(name, value []byte) bool) {
	if r.ServerMode() != Enforce && !yield([]byte(serverModeName), []byte(r.ServerMode().String())) {
		return
	}
	for _, p := range r.byName() {
		for name, value := range p.stored {
			if !yield(name, value) {
				return
			}
		}
	}
}

// Restore sets again what was noted, or removes it if value is nil. Call CheckUses after the last.
func (r *Registry) Restore(name, value []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.restore(string(name), value); err != nil {
		return fmt.Errorf("the stored %s: %w", quote(string(name)), err)
	}
	r.journal.add(name, value)
	return nil
}

func (r *Registry) restore(name string, value []byte) (err error) {
	kind, rest, _ := strings.Cut(name, " ")
	policy, key, _ := strings.Cut(rest, " ")
	var mode Mode
	var plan *Plan
	if value != nil && kind == serverModeName {
		mode, err = ParseMode(string(value))
	} else if value != nil {
		plan, err = ParsePlan(string(value))
	}
	if name != serverModeName {
		err = cmp.Or(err, CheckName(policy))
	}
	switch prefix := kind + " "; {
	case err != nil:
		return err
	case name == serverModeName:
		r.mode.Store(uint32(mode))
	case prefix == modePrefix:
		r.change(policy, func(l *layer) { l.mode, l.hasMode = mode, value != nil })
	case prefix == limitsPrefix && plan != nil && plan.use != "":
		return errUseInPolicy
	case prefix == limitsPrefix:
		r.change(policy, func(l *layer) { l.plan = plan })
	case prefix != overridePrefix:
		return errors.New("unknown setting")
	case plan != nil:
		r.change(policy, func(l *layer) { l.overrides.Load().set([]byte(key), plan) })
	default:
		r.change(policy, func(l *layer) { l.overrides.Load().remove([]byte(key)) })
	}
	return nil
}

// ErrMissingUse is wrapped by the error for an override whose USE names no policy.
var ErrMissingUse = errors.New("put it back in the policy file, and delete the override first")

func missingUse(user, used string) error {
	return fmt.Errorf("policy %s is missing, but is in USE by an override of %s that a command set; %w", quote(used), quote(user), ErrMissingUse)
}

// CheckUses returns an error if an override names a policy that does not exist.
func (r *Registry) CheckUses() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if user, used := r.userOf(func(name string) bool { return !r.named(name).exists() }, ""); user != "" {
		return missingUse(user, used)
	}
	return nil
}
