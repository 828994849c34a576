package edge

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/remote"
	"limitd/replication/rpc"
)

// A caller waits for the upstream in two steps, so that an answer which came while this process was held up still counts.
const answerTimeout, lastTimeout = 190 * time.Millisecond, 20 * time.Millisecond

// batch is calls that go to the upstream in one message, with what is needed to make use of their answers. It points into no
// caller's memory but through its items' calls, so it can outlast them.
type batch struct {
	edge      uint64
	message   []byte
	items     []item
	snapshots []limitSnapshot
	// text holds the snapshots' names.
	text   []byte
	shards engine.ShardSet
	sent   limiter.Micros
	// sequence rises from each batch that is sent to the next.
	sequence int64
	// The rest is working memory.
	tx    engine.Tx
	grant remote.Grant
	spare [256]byte
}

// item is one call in a batch.
type item struct {
	kind itemKind
	// start is where the item begins in the message.
	start int
	// call is a client's. Its action and hasID are copied for a late answer, which must not touch it.
	call   *backend.Call
	action limiter.Action
	hasID  bool
	// counted says that the fallback has allowed the call, and that the edge will report it.
	counted bool
	// quota is the one that a query wants a grant for, if any.
	quota *localQuota
	// The snapshots at this range are a client's limits, or the one that a query is about.
	first, end int
}

type itemKind uint8

const (
	clientCall itemKind = iota
	// query asks how a limit stands, and may ask for a grant.
	query
	// returnedGrant gives units back.
	returnedGrant
)

// limitSnapshot is what a batch keeps of a claim.
type limitSnapshot struct {
	subject
	demand limiter.Demand
	mode   policy.Mode
	// queried says that a query follows, and charged that the call has been answered and took its cost.
	queried, charged bool
}

func (e *Edge) newBatch() *batch {
	b, reused := e.batches.Get().(*batch)
	if !reused {
		return &batch{edge: e.id}
	}
	b.message = b.message[:0]
	b.items = b.items[:0]
	b.snapshots = b.snapshots[:0]
	b.text = b.text[:0]
	b.shards = 0
	return b
}

func (b *batch) addReturn(call []byte) {
	b.items = append(b.items, item{kind: returnedGrant})
	b.message = append(b.message, call...)
}

func (b *batch) addSnapshot(name *decide.StateName, limit *limiter.Limit, demand limiter.Demand, mode policy.Mode) (index int) {
	s := limitSnapshot{demand: demand, mode: mode}
	s.subject, b.text = copySubject(name, limit, b.text)
	b.snapshots = append(b.snapshots, s)
	b.shards |= name.Key.Shards()
	return len(b.snapshots) - 1
}

// addCall returns the index of the first claim's snapshot. Every call asks for its receipt, since its answer may come late.
func (b *batch) addCall(call *backend.Call, claims []decide.Claim) (first int) {
	first = len(b.snapshots)
	for i := range claims {
		c := &claims[i]
		b.addSnapshot(&c.StateName, c.Limit, c.Demand, c.Mode)
	}
	r := call.Request
	b.items = append(b.items, item{
		start: len(b.message), call: call, action: r.Action, hasID: r.ID() != nil, first: first, end: len(b.snapshots),
	})
	b.message = remote.AppendRequest(b.message, r, true)
	b.shards |= r.Shards()
	return first
}

// addQuery asks how a snapshot's limit stands, and for a grant if q is not nil.
func (b *batch) addQuery(snapshot int, q *localQuota, now limiter.Micros) {
	s := &b.snapshots[snapshot]
	s.queried = true
	term := s.term(s.demand.Cost)
	request := &b.grant
	*request = remote.Grant{Policy: s.Policy}
	if q != nil {
		q.asking = true
		request.Wanted = q.demand.recent(now)
		request.Held = q.held
		request.Scarce = q.starved
		// The upstream remembers the last few grants under each id, so every edge and limit has its own.
		term.ID = binary.LittleEndian.AppendUint64(nil, xxh3.HashSeed(s.Identity, b.edge))
	}
	b.items = append(b.items, item{kind: query, start: len(b.message), quota: q, first: snapshot, end: snapshot + 1})
	b.message = remote.AppendOperation(b.message, s.DB, limiter.Take, term, request)
}

// exchange sends a batch and takes its answers in. If they do not come in time, it gives up on them and returns the open call,
// which must go to awaitLateAnswers with the batch. Otherwise the batch is no longer the caller's.
func (e *Edge) exchange(b *batch) (late *rpc.Call) {
	s := e.session.Load()
	if s == nil || len(b.items) == 0 {
		e.giveUp(b)
		e.batches.Put(b)
		return nil
	}
	b.sent = e.Store.Now().Mono
	b.sequence = e.requests.Add(int64(len(b.items)))
	call := s.calls.Start(methodDecide, b.message)
	if (call.Wait(answerTimeout, s.lost) || call.Wait(lastTimeout, s.lost)) && call.Err == nil {
		e.takeAnswers(b, call.Answer)
		call.Release()
		e.batches.Put(b)
		return nil
	}
	e.giveUp(b)
	return call
}

// refill exchanges a batch that only asks for a grant.
func (e *Edge) refill(b *batch) {
	if late := e.exchange(b); late != nil {
		go e.awaitLateAnswers(b, late)
	}
}

// giveUp is for a batch whose calls are left to the fallback.
func (e *Edge) giveUp(b *batch) {
	e.disconnectOwners(b.shards)
	for _, it := range b.items {
		if it.quota != nil {
			e.locked(&b.tx, it.quota.Key.Shards(), func() { it.quota.asking = false })
		}
	}
}

// runAll has the upstream run calls that the edge makes on its own behalf, and returns how each has ended.
func (e *Edge) runAll(s *session, calls [][]byte) (results []error, err error) {
	e.requests.Add(int64(len(calls)))
	call := s.calls.Start(methodDecide, calls...)
	defer call.Release()
	if err := s.await(call); err != nil {
		return nil, rpc.Classify(err, ErrDown, ErrUncertain)
	}
	answers := wire.NewReader(call.Answer)
	for range calls {
		results = append(results, remote.ReadAnswer(&answers).Err)
	}
	return results, nil
}
