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
	return cluster.Handlers{NewExecutor: h.newExecutor, Deliver: h.Deliver, Edges: h.Hub.Edges}
}

func (h *Host) newExecutor() cluster.Executor {
	x := &executor{session: &Session{host: h, isExecutor: true, peer: Peer{Addr: "cluster"}}}
	return func(request, reply []byte) ([]byte, bool) {
		reply = x.run(request, reply, Admin)
		return reply, !x.batch.call.away
	}
}

// executor runs the requests of encodeRequest, in a session that no client has.
type executor struct {
	session *Session
	batch   Batch
	args    [][]byte
	framer  resp.Framer
}

// run appends the reply. The sender's role counts only up to most.
func (x *executor) run(request, reply []byte, most Role) []byte {
	s, b, r := x.session, &x.batch, wire.NewReader(request)
	s.readSender(&r)
	s.role = min(s.role, most)
	c, start := s.begin(b), len(reply)
	defer c.releaseIfCut()
	defer s.endTransaction() // a whole request has ended its own
	p := resp.Pipeline{Framer: &x.framer, Limits: &resp.Authenticated, Input: r.Rest(), Args: x.args[:0]}
	// Only the last reply counts: that of the one command, or of EXEC.
	for b.Out.Buf, c.away = reply, false; ; {
		b.Out.Buf, c.pending, c.promised = b.Out.Buf[:start], &b.pending[0], c.promised[:0]
		c.args, _ = p.Next()
		if c.args == nil {
			c.fail(replyError("ERR a request from another node is malformed"))
			x.framer = resp.Framer{}
			break
		}
		c.pending.prepare()
		b.step()
		c.settle()
		if len(p.Input) == 0 {
			break
		}
	}
	c.underWay = false
	c.releaseReplyRoom()
	s.Commit(b)
	x.args, reply, b.Out.Buf = p.Args, b.Out.Buf, nil
	if cap(x.args) > 1<<10 {
		x.args = nil
	}
	return reply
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
