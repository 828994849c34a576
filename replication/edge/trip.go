package edge

import (
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/remote"
)

// A caller waits for the upstream in two steps, so that an answer which came while this process was held up still counts.
const patience, lastPatience = 190 * time.Millisecond, 20 * time.Millisecond

// trip is requests that go to the upstream in one message, with what is needed to make use of their answers. It points into no
// caller's memory but through its calls, so it can outlast them.
type trip struct {
	message, request, text []byte
	stops                  []stop
	stakes                 []stake
	shards                 engine.ShardSet
	sent                   limiter.Micros
	sequence               int64
	exchange               exchange
	timer                  *time.Timer
	tx                     engine.Tx
	spare                  [256]byte
}

// stop is one request of a trip: a call, a Borrow, or else a return.
type stop struct {
	call *Call
	// form is how the call's answer is laid out.
	form   remote.Form
	action limiter.Action
	asks   bool
	// account is the one that a Borrow is for, if any.
	account *account
	// Those at this range of the stakes are the call's, or the one that is asked about.
	first, end int
}

// stake is what a trip keeps of a claim.
type stake struct {
	subject
	demand limiter.Demand
	mode   policy.Mode
	// id is that of a lease.
	id string
	// asked says that a Borrow follows, and charged that the call has been answered and took its cost.
	asked, charged bool
}

func (e *Edge) newTrip() *trip {
	t, reused := e.trips.Get().(*trip)
	if !reused {
		return &trip{exchange: newExchange(), timer: time.NewTimer(patience)}
	}
	t.message, t.text, t.stops, t.stakes, t.shards = t.message[:0], t.text[:0], t.stops[:0], t.stakes[:0], 0
	return t
}

func (t *trip) add(s stop, request []byte) {
	t.stops, t.message = append(t.stops, s), wire.AppendField(t.message, request)
}

func (t *trip) addReturn(errand []byte) { t.add(stop{}, errand) }

func (t *trip) addStake(name *engine.StateName, limit *limiter.Limit, demand limiter.Demand, mode policy.Mode) {
	s := stake{demand: demand, mode: mode}
	s.subject, t.text = copySubject(name, limit, t.text)
	t.stakes, t.shards = append(t.stakes, s), t.shards|name.Key.Shards()
}

func (t *trip) addCall(call *Call, claims []engine.Claim) {
	r, first := call.Request, len(t.stakes)
	for i := range claims {
		c := &claims[i]
		t.addStake(&c.StateName, c.Limit, c.Demand, c.Mode)
		if c.Limit.Algorithm == limiter.Concurrency {
			t.stakes[first+i].id = string(c.ID)
		}
	}
	t.request, t.shards = remote.AppendRequest(t.request[:0], r), t.shards|r.Shards()
	t.add(stop{call: call, form: remote.FormOf(r), action: r.Action, first: first, end: len(t.stakes)}, t.request)
}

// addAskFor asks about a claim of the last call, and for a loan if a is not nil.
func (t *trip) addAskFor(claim int, a *account, now limiter.Micros) {
	last := len(t.stops) - 1
	for t.stops[last].call == nil {
		last--
	}
	t.ask(t.stops[last].first+claim, a, now)
}

// addAsk asks for a loan by itself.
func (t *trip) addAsk(s *subject, a *account, cost int64, now limiter.Micros) {
	t.addStake(&s.StateName, &s.limit, limiter.Demand{Cost: cost}, policy.Enforce)
	t.ask(len(t.stakes)-1, a, now)
}

func (t *trip) ask(stake int, a *account, now limiter.Micros) {
	s, errand := &t.stakes[stake], engine.Errand{Task: engine.Borrow}
	s.asked = true
	if a != nil {
		errand = a.ask(now)
	}
	t.request = remote.AppendErrand(t.request[:0], s.DB, s.term(s.demand.Cost), &errand)
	t.add(stop{asks: true, account: a, first: stake, end: stake + 1}, t.request)
}

// travel sends the trip and takes its answers in, or gives up on it. The trip is then no longer the caller's.
func (e *Edge) travel(t *trip) {
	if len(t.stops) == 0 {
		e.trips.Put(t)
		return
	}
	s := e.session.Load()
	if s == nil {
		t.exchange.answer, t.exchange.err = nil, ErrDown
		e.arrive(t, false)
		return
	}
	t.sent = e.Store.Now().Mono
	t.sequence = e.requests.Add(int64(len(t.stops)))
	s.calls.send(&t.exchange, askDecisions, t.message)
	for _, wait := range [...]time.Duration{patience, lastPatience} {
		t.timer.Reset(wait)
		select {
		case <-t.exchange.done:
			e.arrive(t, false)
			return
		case <-t.timer.C:
		case <-s.lost:
		}
	}
	e.suspect(t.shards)
	e.stopAsking(t)
	go func() {
		<-t.exchange.done
		e.arrive(t, true)
	}()
}

func (e *Edge) stopAsking(t *trip) {
	for _, s := range t.stops {
		if s.account != nil {
			e.locked(&t.tx, s.account.Key.Shards(), func() { s.account.asking = false })
		}
	}
}
