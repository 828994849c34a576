package commands

import (
	"encoding/binary"

	"limitd/engine"
	"limitd/internal/resp"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/server/node"
)

// NewPeerExecutor returns what runs the commands that other nodes of a cluster forward to this one.
func (h *Host) NewPeerExecutor() backend.Executor {
	x := &executor{session: Session{Host: h, origin: fromPeer, Peer: Peer{Addr: "cluster"}}}
	return func(request, reply []byte) ([]byte, bool) {
		reply = x.run(request, reply, node.Admin)
		return reply, !x.batch.call.unserved
	}
}

// NewEdgeExecutor returns what runs the commands that edges forward to this node. They get no more than a user's
// rights, unless admin is set.
func (h *Host) NewEdgeExecutor() func(request, reply []byte, admin bool) []byte {
	x := &executor{session: Session{Host: h, origin: fromEdge, Peer: Peer{Addr: "edge"}}}
	return func(request, reply []byte, admin bool) []byte {
		if admin {
			return x.run(request, reply, node.Admin)
		}
		return x.run(request, reply, node.User)
	}
}

// executor runs forwarded requests, in a session that no client has.
type executor struct {
	session Session
	batch   Batch
	args    [][]byte
	framer  resp.Framer
}

// run appends the reply. The sender's role counts only up to most.
func (x *executor) run(request, reply []byte, most node.Role) []byte {
	s, b := &x.session, &x.batch
	r := wire.NewReader(request)
	s.readSender(&r)
	s.Role = min(s.Role, most)
	c := b.begin(s)
	defer b.releaseAfterPanic()
	defer s.endTransaction() // a whole request has ended its own

	c.unserved = false
	c.Invocation = &b.commands[0]
	p := resp.Pipeline{Framer: &x.framer, Limits: &resp.Authenticated, Input: r.Rest(), Args: x.args[:0]}
	start := len(reply)
	b.Out.Buf = reply
	for more := true; more; more = len(p.Input) > 0 {
		// Only the last reply counts: that of the one command, or of EXEC.
		b.Out.Buf = b.Out.Buf[:start]
		c.replies.unsaved = c.replies.unsaved[:0]
		c.Args, _ = p.Next()
		if c.Args == nil {
			c.fail(Error("ERR a request from another node is malformed"))
			x.framer = resp.Framer{}
			break
		}
		x.resolve(c.Invocation)
		b.step()
		c.flush()
	}
	b.underWay = false
	c.releaseReplyRoom()
	s.Commit(b)

	x.args = p.Args
	if cap(x.args) > 1<<10 {
		x.args = nil
	}
	reply = b.Out.Buf
	b.Out.Buf = nil
	return reply
}

// resolve also knows the command that only nodes send.
func (x *executor) resolve(in *Invocation) {
	if len(in.Args) == 2 && Is(in.Args[0], digestCommand.Name) {
		*in = Invocation{Args: in.Args, Command: &digestCommand, Key: engine.NewKey(in.Args[1])}
	} else {
		in.resolve(x.session.Host.Table)
	}
}

// readSender takes on the state of the client that a request is from.
func (s *Session) readSender(r *wire.Reader) {
	readDB := func() int {
		db := r.Byte()
		r.Require(db < engine.Databases)
		return int(db)
	}
	s.DB = readDB()
	s.RESP3 = r.Byte() != 0
	s.Role = node.Role(r.Byte())
	for count := r.Uvarint(); count > 0 && r.OK(); count-- {
		key := watchedKey{db: readDB(), name: string(r.Field())}
		s.transaction.digests = append(s.transaction.digests, digestWatch{key, r.Word(binary.BigEndian)})
	}
}
