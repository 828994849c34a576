package policy

import (
	"bytes"
	"errors"
	"fmt"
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
	l := &p.layers[FromCommand]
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
	for _, p := range *r.policies.Load() {
		for name, value := range p.stored {
			if !yield(name, value) {
				return
			}
		}
	}
}

// Restore sets again what was noted, or removes it if value is nil. Call CheckUses after the last.
func (r *Registry) Restore(name, value []byte) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kind, rest, _ := bytes.Cut(name, []byte(" "))
	policy, key, _ := bytes.Cut(rest, []byte(" "))
	var mode Mode
	var plan *Plan
	if value != nil && string(kind) == serverModeName {
		mode, err = ParseMode(string(value))
	} else if value != nil {
		plan, err = ParsePlan(string(value))
	}
	if err == nil && string(name) != serverModeName {
		err = CheckName(string(policy))
	}
	if err == nil && plan != nil && plan.use != "" && bytes.HasPrefix(name, []byte(limitsPrefix)) {
		err = errUseInPolicy
	}
	switch {
	case err != nil:
		return fmt.Errorf("the stored %s: %w", quote(string(name)), err)
	case string(name) == serverModeName:
		r.mode.Store(uint32(mode))
	case bytes.HasPrefix(name, []byte(modePrefix)):
		r.change(string(policy), func(l *layer) { l.mode, l.hasMode = mode, value != nil })
	case bytes.HasPrefix(name, []byte(limitsPrefix)):
		r.change(string(policy), func(l *layer) { l.plan = plan })
	case !bytes.HasPrefix(name, []byte(overridePrefix)):
		return errors.New("unknown setting " + quote(string(name)))
	default:
		r.change(string(policy), func(l *layer) {
			if plan != nil {
				l.setOverride(r.host.Used, key, plan)
			} else if l.has(key) {
				l.overrides.Load().remove(key)
			}
		})
	}
	r.journal.add(name, value)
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
