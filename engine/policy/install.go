package policy

import (
	"fmt"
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
