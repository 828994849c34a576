package commands

import (
	"sync"
	"sync/atomic"

	"limitd/commands/script"
	"limitd/engine"
)

// Scripts is the compiled scripts. Those of SCRIPT LOAD are settings, and so are a catalog of the store.
type Scripts struct {
	*script.Cache
	// LastLogLine numbers the lines that scripts log. Each second has its own range of numbers.
	LastLogLine atomic.Int64

	store *engine.Store
	// mu keeps the cache and the change feed in step.
	mu     sync.Mutex
	loaded map[string]bool
}

func newScripts(store *engine.Store) *Scripts {
	s := &Scripts{Cache: script.NewCache(store.Budget()), store: store, loaded: map[string]bool{}}
	store.Attach(engine.ScriptCatalog, s)
	return s
}

// IsLoaded says whether SCRIPT LOAD has kept the script with that digest.
func (s *Scripts) IsLoaded(sha string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loaded[sha]
}

func (s *Scripts) load(source []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	program, err := s.Load(source)
	if err != nil {
		return Error(err.Error())
	}
	if !s.loaded[program.SHA()] {
		s.loaded[program.SHA()] = true
		s.store.Note(engine.ScriptCatalog, []byte(program.SHA()), append([]byte{}, source...))
	}
	return nil
}

func (s *Scripts) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sha := range s.loaded {
		s.store.Note(engine.ScriptCatalog, []byte(sha), nil)
	}
	clear(s.loaded)
	s.Flush()
}

// Restore is for the store.
func (s *Scripts) Restore(sha, source []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if source == nil {
		delete(s.loaded, string(sha))
		s.Unload(string(sha))
		return nil
	}
	program, err := s.Load(source)
	if err == nil {
		s.loaded[program.SHA()] = true
	}
	return err
}

// All is for the store.
func (s *Scripts) All(yield func(sha, source []byte) bool) {
	for program := range s.Loaded() {
		if !yield([]byte(program.SHA()), []byte(program.Source())) {
			return
		}
	}
}
