package edge

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/internal/wire"
	"limitd/replication/link"
	"limitd/replication/remote"
)

const (
	// An edge that has sent no pulse for edgeTimeout is gone.
	edgeTimeout = 10 * time.Second
	// maxQuestion has room for the largest transaction.
	maxQuestion = 48 << 20
	// maxUnderWay bounds the questions of one connection that are being answered.
	maxUnderWay = 1024
)

// Executor runs a command of an edge's client, with no more than an admin's or a user's rights, and appends the reply.
type Executor func(command, reply []byte, admin bool) []byte

// HubConfig sets a Hub up.
type HubConfig struct {
	Store *engine.Store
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
}

// Hub is the upstream's side: it answers the edges that are connected to this node.
type Hub struct {
	HubConfig
	tenure  uint64
	workers sync.Pool
	ctx     context.Context
	close   context.CancelFunc
	roster  roster
}

// worker is the memory to answer one question.
type worker struct {
	server        remote.Server
	execute       Executor
	answer, field []byte
}

// NewHub returns a hub that serves until Close.
func NewHub(config HubConfig) *Hub {
	h := &Hub{HubConfig: config, tenure: rand.Uint64() | 1}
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
	c := &edgeConn{Hub: h, conn: link.New(conn), admin: admin}
	c.conn.MaxMessage, c.outbox = maxQuestion, newOutbox(c.conn)
	if purpose == forCommands {
		h.roster.listen(c.outbox)
	}
	c.serve(purpose)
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
}

func (c *edgeConn) end() {
	c.ending.Store(true)
	_ = c.conn.SetReadDeadline(time.Now()) // it fails only once reads do
}

func (c *edgeConn) serve(purpose byte) {
	var underWay sync.WaitGroup
	defer underWay.Wait()
	defer context.AfterFunc(c.ctx, c.end)()
	silence, turns := time.AfterFunc(edgeTimeout, func() { c.conn.Close() }), make(chan struct{}, maxUnderWay)
	if purpose == forCommands {
		silence.Stop()
	}
	defer silence.Stop()
	for !c.ending.Load() {
		c.outbox.awaitRoom()
		message, err := c.conn.Receive(0)
		r := wire.NewReader(message)
		number, kind := r.Uvarint(), r.Byte()
		switch {
		case err != nil || !r.OK():
			return
		case kind == askPulse:
			silence.Reset(edgeTimeout)
			c.outbox.add(number, answer, pulse{c.Ready(), c.countEdges(c, r.Uvarint()), c.Store.Policies().Version()}.append(nil))
		default:
			question := bytes.Clone(r.Rest())
			turns <- struct{}{}
			underWay.Go(func() {
				defer func() { <-turns }()
				c.answer(number, kind, question)
			})
		}
	}
}

func (c *edgeConn) answer(number uint64, kind byte, question []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			c.Log.Error("closing an edge's connection after an internal fault", "cause", cause, "stack", string(debug.Stack()))
			c.end()
		}
	}()
	w := c.workers.Get().(*worker)
	c.work(w, kind, question, c.admin)
	if c.outbox.add(number, answer, w.answer); cap(w.answer)+cap(w.field) <= 256<<10 {
		c.workers.Put(w)
	}
}

// work fills w.answer.
func (h *Hub) work(w *worker, kind byte, question []byte, admin bool) {
	r := wire.NewReader(question)
	switch w.answer = w.answer[:0]; kind {
	case askSettings:
		w.answer = appendSettings(w.answer, h.Store.Policies(), readVersion(&r))
	case askCommands:
		if w.execute == nil {
			w.execute = h.NewExecutor()
		}
		for r.More() {
			w.field = w.execute(r.Field(), w.field[:0], admin)
			w.answer = wire.AppendField(w.answer, w.field)
		}
	case askDecisions:
		batch := decisions{Hub: h, at: h.Store.Now()}
		for w.answer = binary.AppendVarint(w.answer, int64(batch.at.Wall)); r.More(); {
			w.field = w.server.Answer(w.field[:0], r.Field(), batch.decide)
			w.answer = wire.AppendField(w.answer, w.field)
		}
	}
}

// decisions is the requests of one message.
type decisions struct {
	*Hub
	at engine.Instant
	// missed is the error of a report that may have to be sent again. A later serial must not get ahead of it.
	missed error
}

func (b *decisions) decide(r *engine.Request, d *engine.Decision) (err error) {
	switch r.At = b.at; {
	case b.missed != nil:
		return b.missed
	case r.Part != nil:
		return errors.New("an edge sends whole chains")
	case b.Cluster != nil:
		err = b.Cluster.Decide(r, d)
	default:
		if err = r.CheckTenure(b.tenure); err == nil {
			err = b.Store.Decide(r, d)
		}
	}
	if errors.Is(err, engine.ErrUnavailable) && r.Errand != nil && r.Errand.Serial != 0 {
		b.missed = err
	}
	return err
}
