package policy

import (
	"bytes"
	"slices"
	"sync/atomic"
)

// Version names a state of one registry. The zero Version is none.
type Version struct{ Registry, Changes uint64 }

// Setting is a value as Restore takes it, or the policy file's text under fileName.
type Setting struct{ Name, Value []byte }

const (
	fileName = "file"
	// maxJournal is how many changes a follower can miss without needing a whole copy.
	maxJournal = 4096
)

// journal is a registry's latest changes. It starts to keep them when it is first asked.
type journal struct {
	registry uint64
	changes  atomic.Uint64
	followed bool
	latest   []Setting
	// file is the text of the file that is installed.
	file []byte
}

func (j *journal) add(name, value []byte) {
	j.changes.Add(1)
	if !j.followed {
		return
	}
	if len(j.latest) == maxJournal {
		j.latest = slices.Delete(j.latest, 0, maxJournal/2)
	}
	j.latest = append(j.latest, Setting{bytes.Clone(name), bytes.Clone(value)})
}

// setFile makes every follower take a whole copy, so that only one file is ever kept.
func (j *journal) setFile(text []byte) {
	j.file = text
	j.latest = nil
	j.changes.Add(1)
}

// note records what a command has set.
func (r *Registry) note(name, value []byte) {
	r.journal.add(name, value)
	r.host.Note(name, value)
}

// Version returns the present version. It takes no lock.
func (r *Registry) Version() Version { return Version{r.journal.registry, r.journal.changes.Load()} }

// Since visits what brings a follower from a version to the present one. If whole is true, that is all there is.
func (r *Registry) Since(from Version, visit func(Setting)) (to Version, whole bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := &r.journal
	to = r.Version()
	j.followed = true
	if missed := to.Changes - from.Changes; from.Registry == to.Registry && missed <= uint64(len(j.latest)) {
		for _, s := range j.latest[uint64(len(j.latest))-missed:] {
			visit(s)
		}
		return to, false
	}
	for name, value := range r.stored {
		visit(Setting{name, value})
	}
	visit(Setting{[]byte(fileName), j.file})
	return to, true
}

// Follow applies what another registry's Since gave.
func (r *Registry) Follow(settings []Setting, whole bool) error {
	gone := map[string]bool{}
	if whole {
		for name := range r.All {
			gone[string(name)] = true
		}
	}
	var file []byte
	for _, s := range settings {
		delete(gone, string(s.Name))
		if string(s.Name) == fileName {
			file = s.Value
		} else if err := r.Restore(s.Name, s.Value); err != nil {
			return err
		}
	}
	for name := range gone {
		if err := r.Restore([]byte(name), nil); err != nil {
			return err
		}
	}
	switch {
	case !whole || bytes.Equal(file, r.fileText()):
		return nil
	case len(file) == 0:
		return r.Install(&File{})
	}
	return r.InstallText("the upstream's policy file", bytes.Clone(file))
}

func (r *Registry) fileText() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.journal.file
}
