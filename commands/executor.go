package commands

import (
	"encoding/binary"

	"limitd/internal/resp"
	"limitd/replication/cluster"
)

// ClusterHandlers returns what a cluster needs to run other nodes' requests here.
func (h *Host) ClusterHandlers() cluster.Handlers {
	return cluster.Handlers{NewExecutor: h.newExecutor, Deliver: func(published []byte) {
		length, n := binary.Uvarint(published)
		h.channels.deliver(newMessage(string(published[n:][:length]), published[n:][length:]))
	}}
}

// newExecutor returns what runs the requests of encodeRequest, in a session that no client has.
func (h *Host) newExecutor() cluster.Executor {
	s, b := &Session{host: h, isExecutor: true, peer: Peer{Addr: "cluster"}}, new(Batch)
	var args [][]byte
	var framer resp.Framer
	return func(request, reply []byte) ([]byte, bool) {
		s.db, s.resp3, s.role = int(request[0]), request[1] != 0, Role(request[2])
		c, start := s.begin(b), len(reply)
		p := resp.Pipeline{Framer: &framer, Limits: &resp.Authenticated, Input: s.readWatches(request[3:]), Args: args[:0]}
		// Only the last reply counts: that of the one command, or of EXEC.
		for c.away = false; len(p.Input) > 0; {
			b.Out.Buf, c.pending = reply[:start], &b.pending[0]
			if c.args, _ = p.Next(); c.args == nil {
				break
			}
			c.pending.prepare()
			b.step()
		}
		if args, reply, b.Out.Buf = p.Args, b.Out.Buf, nil; cap(args) > 1<<10 {
			args = nil
		}
		return reply, !c.away
	}
}

func (s *Session) readWatches(b []byte) (rest []byte) {
	count, n := binary.Uvarint(b)
	for b = b[n:]; count > 0; count-- {
		length, n := binary.Uvarint(b[1:])
		name, after := b[1+n:][:length], b[1+n:][length:]
		s.transaction.digests = append(s.transaction.digests, digestWatch{watchedKey{int(b[0]), string(name)}, binary.BigEndian.Uint64(after)})
		b = after[8:]
	}
	return b
}

// runForwarded runs a command that another node has routed here.
func (b *Batch) runForwarded() {
	if c := &b.call; len(c.keyNames()) > 0 {
		b.runAtHome(&c.key)
	} else {
		b.run()
		c.home = nil // EXEC sets it
	}
}
