package commands

import (
	"strings"
	"sync"

	"limitd/commands/script"
)

// scripts is the kept scripts, as a catalog of the store, and the ones that are running.
type scripts struct {
	*script.Cache
	// changing keeps the cache and the change feed in step.
	changing sync.Mutex
	loaded   map[string]bool
}

// Restore is for the store.
func (s *scripts) Restore(sha, source []byte) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if source != nil {
		loaded, err := s.Load(source)
		if err == nil {
			s.loaded[loaded.SHA()] = true
		}
		return err
	}
	delete(s.loaded, string(sha))
	s.Unload(string(sha))
	return nil
}

// All is for the store.
func (s *scripts) All(yield func(sha, source []byte) bool) {
	for loaded := range s.Loaded() {
		if !yield([]byte(loaded.SHA()), []byte(loaded.Source())) {
			return
		}
	}
}

// argsForOwner returns a command's arguments as another node needs them. Only loaded scripts are on every node, so this one
// keeps the source of an EVAL that it forwards, and sends that in place of its digest.
func (s *scripts) argsForOwner(p *pending) [][]byte {
	if p.command.flags&runsScript == 0 {
		return p.args
	}
	suffix, bySHA := strings.CutPrefix(p.command.name, "evalsha")
	if !bySHA {
		_, _ = s.Eval(p.args[1]) // the owner reports a script that does not compile
		return p.args
	}
	program := s.Find(p.args[1])
	if program == nil || s.isLoaded(program.SHA()) {
		return p.args
	}
	return append([][]byte{[]byte("eval" + suffix), []byte(program.Source())}, p.args[2:]...)
}

func (s *scripts) isLoaded(sha string) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.loaded[sha]
}
