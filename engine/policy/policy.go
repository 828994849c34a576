// Package policy holds named limits, their per-key overrides, and the modes.
//
// Each policy has two layers: what the policy file says, and over it what commands set.
package policy

import (
	"sync/atomic"

	"limitd/engine/table"
)

// Source is a layer of a policy. The earlier one lies over the later.
type Source uint8

// The sources.
const (
	FromCommand Source = iota
	FromFile
)

// String returns the name that POLICY GET uses.
func (s Source) String() string { return [...]string{FromCommand: "command", FromFile: "file"}[s] }

// settings is what one source says about a policy as a whole.
type settings struct {
	// plan is nil if the source does not define the policy.
	plan    *Plan
	mode    Mode
	hasMode bool
}

type layer struct {
	settings
	// overrides is never nil. It is atomic for the sake of Expect.
	overrides atomic.Pointer[overrides]
}

// counterStripes spreads a policy's counts over cache lines, so that cores rarely share one.
const counterStripes = 8

// Policy is a name for limits. Its methods are for use during a decision.
type Policy struct {
	name          string
	command, file layer
	gate          atomic.Pointer[Gate]
	counts        [counterStripes]struct {
		results [NumResults]atomic.Uint64
		_       [40]byte
	}
}

func (r *Registry) newPolicy(name string) *Policy {
	p := &Policy{name: name}
	p.gate.Store(&defaultGate)
	p.command.overrides.Store(newOverrides(r.host.Used))
	p.file.overrides.Store(newOverrides(r.host.Used))
	return p
}

// Name returns the policy's name.
func (p *Policy) Name() string { return p.name }

// Mode returns the policy's own mode.
func (p *Policy) Mode() Mode {
	if p.command.hasMode {
		return p.command.mode
	}
	return p.file.mode
}

// Counter returns where to count a result. Any number that varies between callers serves as stripe.
func (p *Policy) Counter(stripe uint, result Result) *atomic.Uint64 {
	return &p.counts[stripe%counterStripes].results[result]
}

// plan returns the policy's own limits. They are nil if the file dropped the policy and
// only what commands set over it is left; it then counts as unknown.
func (p *Policy) plan() (*Plan, Source) {
	if p.command.plan != nil {
		return p.command.plan, FromCommand
	}
	return p.file.plan, FromFile
}

func (p *Policy) exists() bool {
	return p != nil && (p.command.plan != nil || p.file.plan != nil)
}

func (p *Policy) override(hash uint64, key []byte) (*Plan, Source) {
	if plan := p.command.overrides.Load().find(hash, key); plan != nil {
		return plan, FromCommand
	}
	return p.file.overrides.Load().find(hash, key), FromFile
}

func (l *layer) overrideCount() int { return l.overrides.Load().keys.Len() }

func (l *layer) has(key []byte) bool { return l.overrides.Load().find(table.Hash(key), key) != nil }

func (l *layer) isEmpty() bool { return l.settings == settings{} && l.overrideCount() == 0 }
