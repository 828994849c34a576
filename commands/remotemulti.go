package commands

import (
	"limitd/engine"
)

// digestWatch is a watch in a cluster or on an edge, where no node keeps track of it: EXEC compares the key with what it was.
type digestWatch struct {
	watchedKey
	digest uint64
}

// watchAnywhere is WATCH there. An executor answers WATCH with the key's digest.
func watchAnywhere(c *call) error {
	if err := c.reserve(c.size() + watchOverhead*len(c.args)); err != nil {
		return err
	}
	t := &c.transaction
	return c.okUnless(c.forEach(c.args[0], c.args[1:], func(i int, reply []byte) error {
		t.digests = append(t.digests, digestWatch{watchedKey{c.db, string(c.args[1+i])}, uint64(intIn(reply))})
		return nil
	}))
}

// transactionHome returns a key of the open transaction if all of its keys share a slot, or nil if it has none.
func (c *call) transactionHome() (*engine.Key, error) {
	self, t := c.pending, &c.transaction
	defer func() { c.pending = self }()
	var names [][]byte
	for _, w := range t.digests {
		names = append(names, []byte(w.name))
	}
	for i := range t.queue {
		c.pending = &t.queue[i]
		names = append(names, c.keyNames()...)
	}
	if len(names) == 0 {
		return nil, nil
	}
	home := engine.NewKey(names[0])
	if !sameSlot(&home, names) {
		return nil, errCrossSlot
	}
	return &home, nil
}

// wholeTransaction returns the commands of the open transaction, from MULTI to EXEC.
func (c *call) wholeTransaction() [][][]byte {
	commands := [][][]byte{{[]byte("MULTI")}}
	for i := range c.transaction.queue {
		if p := &c.transaction.queue[i]; c.host.Cluster != nil {
			commands = append(commands, c.host.scripts.argsForOwner(p))
		} else {
			commands = append(commands, p.args)
		}
	}
	return append(commands, c.args)
}
