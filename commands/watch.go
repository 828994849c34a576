package commands

import (
	"limitd/engine"
	"limitd/replication/backend"
)

// watches is the keys that a session watches.
//
// If every command runs on this node, the store tracks writes to them. Otherwise EXEC may run on a node that has not seen
// the WATCH, so the session keeps a digest of each value for that node to compare.
type watches struct {
	tracked   []engine.Watch
	isTracked map[watchedKey]bool
	digests   []digestWatch
}

type watchedKey struct {
	db   int
	name string
}

type digestWatch struct {
	watchedKey
	digest uint64
}

// digestCommand is what one node sends another to get the digest of a key. Clients cannot reach it.
var digestCommand = Command{Name: "digest", Keys: keyRanges["key"], Locks: KeyLocks, Flags: Reads | Fast, Run: func(c *Call) error {
	return c.Int(int64(c.Tx.Open(c.DB, &c.Key).Digest()))
}}

func watch(c *Call) error {
	if c.transaction.open {
		return Error("ERR WATCH inside MULTI is not allowed")
	}
	c.flush()
	c.locateKeys()
	if c.Host.Forwards() {
		return c.OKUnless(watchByDigest(c))
	}
	return c.OKUnless(c.Locked(backend.ShardsOf(c.Keys), track))
}

func watchByDigest(c *Call) error {
	if err := c.reserve(c.Size() + watchOverhead*len(c.Args)); err != nil {
		return err
	}
	t := &c.transaction
	return c.ForEachKey([]byte(digestCommand.Name), func(key *engine.Key, reply []byte) error {
		t.digests = append(t.digests, digestWatch{watchedKey{c.DB, string(key.Name)}, uint64(IntIn(reply))})
		return nil
	})
}

func track(c *Call) error {
	t := &c.transaction
	if t.isTracked == nil {
		t.isTracked = map[watchedKey]bool{}
	}
	for i := range c.Keys {
		key := watchedKey{c.DB, string(c.Keys[i].Name)}
		if t.isTracked[key] {
			continue
		}
		if err := c.reserve(watchOverhead + 2*len(key.name)); err != nil {
			return err
		}
		t.isTracked[key] = true
		t.tracked = append(t.tracked, c.Tx.Watch(c.DB, &c.Keys[i]))
	}
	return nil
}

func unwatch(c *Call) error {
	if !c.atomic {
		c.endTransaction()
	}
	return c.OK()
}

func (w *watches) appendWatched(keys []engine.Key) []engine.Key {
	for i := range w.tracked {
		keys = append(keys, w.tracked[i].Key)
	}
	for _, watch := range w.digests {
		keys = append(keys, engine.NewKey([]byte(watch.name)))
	}
	return keys
}

// endWatches says whether any key has changed. tx must hold their shards.
func (w *watches) endWatches(tx *engine.Tx) (changed bool) {
	for i := range w.tracked {
		changed = tx.Unwatch(&w.tracked[i]) || changed
	}
	for _, watch := range w.digests {
		key := engine.NewKey([]byte(watch.name))
		changed = changed || tx.Open(watch.db, &key).Digest() != watch.digest
	}
	*w = watches{}
	return changed
}
