package policy

import (
	"fmt"
	"maps"
)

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
	all := maps.Clone(r.byName())
	for name := range f.policies {
		if all[name] == nil {
			all[name] = r.newPolicy(name)
		}
	}
	next := maps.Clone(all)
	maps.DeleteFunc(next, func(name string, p *Policy) bool { return f.policies[name] == nil && p.command.isEmpty() })
	going := func(name string) bool {
		return f.policies[name] == nil && (next[name] == nil || next[name].command.plan == nil)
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
		for name, p := range all {
			from := f.policies[name]
			if from == nil {
				from = newFilePolicy(r.host.Used)
			}
			p.gate.Store(&from.gate)
			p.file.settings = from.settings
			unused = append(unused, p.file.overrides.Swap(from.overrides))
		}
		r.policies.Store(&next)
	})
	for _, o := range unused {
		o.discard()
	}
	return nil
}
