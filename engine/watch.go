package engine

import (
	"bytes"
	"maps"

	"limitd/internal/sys"
)

type watchName struct {
	space space
	key   string
}

// watched counts the writes to a key while anyone watches it.
type watched struct {
	writes   uint64
	watchers int
}

func (sh *shard) touchWatch(p *place) {
	if w := sh.watches[watchName{p.space, sys.String(p.key.Name)}]; w != nil {
		w.writes++
	}
}

// Watch is a key as it was when someone began to watch it.
type Watch struct {
	Key     Key
	db      int
	writes  uint64
	existed bool
}

func (w *Watch) name() watchName { return watchName{keySpace(w.db), sys.String(w.Key.Name)} }

// Watch starts to watch a key, whose name it copies. The caller must Unwatch it.
func (tx *Tx) Watch(db int, key *Key) Watch {
	w := Watch{Key: *key, db: db, existed: tx.Open(db, key).Type != None}
	w.Key.Name = bytes.Clone(key.Name)
	sh := &tx.store.shards[key.Shard()]
	if sh.watches == nil {
		sh.watches = map[watchName]*watched{}
	}
	counts := sh.watches[w.name()]
	if counts == nil {
		counts = &watched{}
		sh.watches[w.name()] = counts
	}
	counts.watchers++
	w.writes = counts.writes
	return w
}

// Unwatch ends a watch, and says whether the key has been written, flushed or has expired since it began.
func (tx *Tx) Unwatch(w *Watch) (changed bool) {
	sh := &tx.store.shards[w.Key.Shard()]
	counts := sh.watches[w.name()]
	counts.watchers--
	if counts.watchers == 0 {
		delete(sh.watches, w.name())
	}
	// A map keeps the room that it once needed.
	sh.mostWatches = max(sh.mostWatches, len(sh.watches))
	if len(sh.watches) < sh.mostWatches/8 {
		sh.watches, sh.mostWatches = maps.Collect(maps.All(sh.watches)), 0
	}
	return counts.writes != w.writes || w.existed && tx.Open(w.db, &w.Key).Type == None
}
