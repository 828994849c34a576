package edge

import (
	"context"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/engine/decide"
	"limitd/internal/wire"
	"limitd/replication/link"
	"limitd/replication/remote"
)

const (
	// An edge that has sent nothing for that many seconds is gone. They are counted, so that a pause of this process is not.
	silentSeconds = 10
	// maxQuestion has room for the largest transaction.
	maxQuestion = 48 << 20
	// maxUnderWay bounds the questions of one connection that are being answered.
	maxUnderWay = 1024
)

// Executor runs a command of an edge's client, with no more than an admin's or a user's rights, and appends the reply.
type Executor func(command, reply []byte, admin bool) []byte

// HubConfig sets a Hub up.
type HubConfig struct {
	Store   *engine.Store
	Decider *decide.Decider
	// Cluster is nil on a single server.
	Cluster     Cluster
	Ready       func() bool
	NewExecutor func() Executor
	Log         *slog.Logger
}

// Cluster is what a Hub needs from one.
type Cluster interface {
	engine.Decider
	// OtherNodesEdges counts the edges that are connected to other nodes.
	OtherNodesEdges() int
	// Owners returns a byte for each shard, which is the same for those of one node.
	Owners() []byte
}

// Hub is the upstream's side: it answers the edges that are connected to this node.
type Hub struct {
	HubConfig
	tenure  uint64
	workers sync.Pool
	ctx     context.Context
	close   context.CancelFunc
	roster  roster
	// commandTurns is for the questions that have commands.
	commandTurns *budget.Turns
}

// worker is the memory to answer one question.
type worker struct {
	server        remote.Server
	execute       Executor
	answer, field []byte
}

// NewHub returns a hub that serves until Close.
func NewHub(config HubConfig) *Hub {
	h := &Hub{HubConfig: config, tenure: rand.Uint64() | 1, commandTurns: config.Store.Budget().NewTurns()}
	h.ctx, h.close = context.WithCancel(context.Background())
	h.workers.New = func() any { return new(worker) }
	return h
}

// Close makes every Serve answer what it has read, and return.
func (h *Hub) Close() { h.close() }

// Serve answers an edge that has sent SyncCommand on conn, and is to prove a secret.
func (h *Hub) Serve(conn net.Conn, secret string, admin bool) {
	purpose, err := link.Security{Secret: secret}.Answer(conn)
	if err != nil {
		return // the edge gets the same error, and logs it
	}
	c := &edgeConn{Hub: h, admin: admin}
	c.conn = link.New(countingConn{conn, &c.heard})
	c.conn.MaxMessage, c.outbox = maxQuestion, newOutbox(c.conn, h.Store.Budget())
	if purpose == forCommands {
		h.roster.listen(c.outbox)
	}
	c.serve()
	h.roster.leave(c)
	c.outbox.close()
	select {
	case <-c.outbox.sent:
	case <-time.After(time.Second):
	}
}

// edgeConn is one connection of an edge.
type edgeConn struct {
	*Hub
	conn   *link.Conn
	outbox *outbox
	admin  bool
	// ending says that no more is to be read.
	ending atomic.Bool
	heard  atomic.Uint64
}

func (c *edgeConn) end() {
	c.ending.Store(true)
	_ = c.conn.SetReadDeadline(time.Now()) // it fails only once reads do
}

// closeIfSilent runs until ctx ends.
func (c *edgeConn) closeIfSilent(ctx context.Context) {
	for quiet, heard := 0, uint64(0); quiet < silentSeconds; quiet++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if now := c.heard.Load(); now != heard {
			quiet, heard = 0, now
		}
	}
	c.conn.Close()
}

func (c *edgeConn) pulse(edge uint64) pulse {
	p := pulse{ready: c.Ready(), edges: c.countEdges(c, edge), settings: c.Store.Policies().Version()}
	if c.Cluster != nil {
		p.owners = c.Cluster.Owners()
	}
	return p
}

func (c *edgeConn) serve() {
	var underWay sync.WaitGroup
	defer underWay.Wait()
	defer context.AfterFunc(c.ctx, c.end)()
	reading, stop := context.WithCancel(context.Background())
	defer stop()
	go c.closeIfSilent(reading)
	turns := make(chan struct{}, maxUnderWay)
	for !c.ending.Load() {
		c.outbox.awaitRoom()
		message, err := c.conn.ReceiveWithin(c.Store.Budget(), 0, hasCommands)
		if err != nil {
			return
		}
		r := wire.NewReader(message.Body)
		switch number, kind := r.Uvarint(), r.Byte(); {
		case !r.OK():
			message.Release()
			return
		case kind == askPulse:
			c.outbox.add(number, answer, c.pulse(r.Uvarint()).append(nil))
			message.Release()
		default:
			var turn budget.Turn
			turns <- struct{}{}
			if kind == askCommands {
				turn = c.commandTurns.Take()
			}
			question := r.Rest()
			underWay.Go(func() {
				defer func() { message.Release(); turn.End(); <-turns }()
				c.answer(number, kind, question)
			})
		}
	}
}

func hasCommands(start []byte) bool {
	r := wire.NewReader(start)
	r.Uvarint()
	return r.Byte() == askCommands
}

func (h *Hub) survivePanic(giveUp func()) {
	if cause := recover(); cause != nil {
		h.Log.Error("an edge's question met an internal fault", "cause", cause, "stack", string(debug.Stack()))
		giveUp()
	}
}

func (c *edgeConn) answer(number uint64, kind byte, question []byte) {
	defer c.survivePanic(c.end)
	w := c.workers.Get().(*worker)
	var charge link.Charge
	defer charge.Release()
	c.work(w, kind, question, c.admin, &charge)
	c.outbox.add(number, answer, w.answer)
	if cap(w.answer)+cap(w.field) <= 2*link.Small {
		c.workers.Put(w)
	}
}

// work fills w.answer, and has the charge cover it.
func (h *Hub) work(w *worker, kind byte, question []byte, admin bool, charge *link.Charge) {
	r := wire.NewReader(question)
	w.answer = w.answer[:0]
	switch kind {
	case askSettings:
		w.answer = appendSettings(w.answer, h.Store.Policies(), readVersion(&r))
	case askCommands:
		if w.execute == nil {
			w.execute = h.NewExecutor()
		}
		for command := r.Field(); r.OK() && len(w.answer) < remote.EnoughReplies; command = r.Field() {
			w.field = w.execute(command, w.field[:0], admin)
			charge.Force(h.Store.Budget(), len(w.field))
			w.answer = wire.AppendField(w.answer, w.field)
		}
	case askDecisions:
		at := h.Store.Now()
		w.answer = binary.AppendVarint(w.answer, int64(at.Wall))
		if h.Cluster != nil {
			h.decideInCluster(w, &r)
		} else {
			h.decideHere(w, &r, at)
		}
	}
}
