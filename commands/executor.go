package commands

import (
	"encoding/binary"

	"limitd/engine"
	"limitd/internal/resp"
	"limitd/internal/wire"
	"limitd/replication/cluster"
)

// ClusterHandlers returns what a cluster needs to run other nodes' requests here.
func (h *Host) ClusterHandlers() cluster.Handlers {
	return cluster.Handlers{NewExecutor: h.newExecutor, Deliver: func(published []byte) {
		r := wire.NewReader(published)
		if channel := r.Field(); r.OK() {
			h.channels.deliver(newMessage(string(channel), r.Rest()))
		}
	}}
}

// newExecutor returns what runs the requests of encodeRequest, in a session that no client has.
func (h *Host) newExecutor() cluster.Executor {
	s, b := &Session{host: h, isExecutor: true, peer: Peer{Addr: "cluster"}}, new(Batch)
	var args [][]byte
	var framer resp.Framer
	return func(request, reply []byte) ([]byte, bool) {
		r := wire.NewReader(request)
		s.readSender(&r)
		c, start := s.begin(b), len(reply)
		p := resp.Pipeline{Framer: &framer, Limits: &resp.Authenticated, Input: r.Rest(), Args: args[:0]}
		// Only the last reply counts: that of the one command, or of EXEC.
		for c.away = false; ; {
			b.Out.Buf, c.pending = reply[:start], &b.pending[0]
			if c.args, _ = p.Next(); c.args == nil {
				c.fail(replyError("ERR a request from another node is malformed"))
				framer = resp.Framer{}
				break
			}
			c.pending.prepare()
			if b.step(); len(p.Input) == 0 {
				break
			}
		}
		s.endTransaction() // a whole request has ended its own
		if args, reply, b.Out.Buf = p.Args, b.Out.Buf, nil; cap(args) > 1<<10 {
			args = nil
		}
		return reply, !c.away
	}
}

// readSender takes on the state of the client that a request is from.
func (s *Session) readSender(r *wire.Reader) {
	readDB := func() int {
		db := r.Byte()
		r.Require(db < engine.Databases)
		return int(db)
	}
	s.db, s.resp3, s.role = readDB(), r.Byte() != 0, Role(r.Byte())
	for count := r.Uvarint(); count > 0 && r.OK(); count-- {
		s.transaction.digests = append(s.transaction.digests, digestWatch{watchedKey{readDB(), string(r.Field())}, r.Word(binary.BigEndian)})
	}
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
