package policy

import (
	"maps"
	"slices"
	"strings"

	"limitd/engine/table"
)

// Info describes a policy as it stands.
type Info struct {
	Name   string
	Mode   Mode
	Plan   *Plan
	Source Source
	// Overrides counts them in both layers, so a key that is in both counts twice.
	Overrides int
	Results   [NumResults]uint64
}

func (p *Policy) info() Info {
	info := Info{Name: p.name, Mode: p.Mode()}
	info.Plan, info.Source = p.plan()
	info.Overrides = p.command.overrideCount() + p.file.overrideCount()
	for i := range p.counts {
		for result := range info.Results {
			info.Results[result] += p.counts[i].results[result].Load()
		}
	}
	return info
}

// List describes every policy, in the order of their names.
func (r *Registry) List() (all []Info) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.byName())) {
		if p := r.named(name); p.exists() {
			all = append(all, p.info())
		}
	}
	return all
}

// Override is a key with a plan of its own.
type Override struct {
	Key  string
	Plan *Plan
}

// Get describes a policy, with up to most of the overrides that apply, sorted by key.
func (r *Registry) Get(name string, most int) (Info, []Override, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.named(name)
	if !p.exists() {
		return Info{}, nil, unknown(name)
	}
	var some []Override
	for _, l := range []*layer{&p.command, &p.file} {
		for key, plan := range l.overrides.Load().all {
			if len(some) == most {
				break
			}
			if l == &p.command || !p.command.has(key) {
				some = append(some, Override{string(key), plan})
			}
		}
	}
	slices.SortFunc(some, func(a, b Override) int { return strings.Compare(a.Key, b.Key) })
	return p.info(), some, nil
}

// GetFor describes a policy with the plan and source that apply to key, and says whether
// those are an override's.
func (r *Registry) GetFor(name string, key []byte) (info Info, overridden bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.named(name)
	if !p.exists() {
		return Info{}, false, unknown(name)
	}
	info = p.info()
	if plan, source := p.override(table.Hash(key), key); plan != nil {
		info.Plan, info.Source = plan, source
		overridden = true
	}
	return info, overridden, nil
}
