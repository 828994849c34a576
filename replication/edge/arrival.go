package edge

import (
	"errors"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/remote"
)

// arrive takes the answers in. If they are late, the calls have been decided otherwise, so their charges are taken back.
func (e *Edge) arrive(t *trip, late bool) {
	defer e.trips.Put(t)
	answers := wire.NewReader(t.exchange.answer)
	decidedAt := limiter.Micros(answers.Varint())
	var unserved engine.ShardSet
	for i := range t.stops {
		s := &t.stops[i]
		var a remote.Answer
		a.Err = t.exchange.err
		if a.Err == nil {
			a.Read(answers.Field(), s.answerForm())
		}
		served := !errors.Is(a.Err, engine.ErrUnavailable)
		switch {
		case s.asks:
			e.takeLoan(t, s, &a, late)
		case s.call == nil:
		case late && a.Err == nil:
			e.takeBack(t, s, &a.Decision, decidedAt)
		case !late && served:
			e.takeDecision(t, s, &a)
		case !late:
			unserved |= s.call.Request.Shards()
		}
	}
	e.suspect(unserved)
}

func (s *stop) answerForm() remote.Form {
	if s.call != nil {
		return s.form
	}
	return remote.Form{Errand: true}
}

func (e *Edge) takeDecision(t *trip, s *stop, a *remote.Answer) {
	r, d := s.call.Request, s.call.Decision
	s.call.Err = a.Fill(r, d)
	if s.call.Err != nil {
		return
	}
	switch {
	case r.Errand != nil:
		e.locked(&t.tx, r.Shards(), func() { d.Allowed = e.release(&t.tx, r, false) || d.Allowed })
	case r.HasID() && e.Fallback == Local:
		// The upstream may be gone by the time of a retry.
		e.locked(&t.tx, r.Shards(), func() {
			if _, err := t.tx.Claims(r); err == nil {
				t.tx.Remember(r, d)
			}
		})
	}
	stakes := t.stakes[s.first:s.end]
	for i := range stakes {
		stakes[i].charged = a.Decision.Allowed && (s.action == limiter.Take || s.action == limiter.Force)
	}
	if len(stakes) == 1 && !stakes[0].asked && stakes[0].mode == policy.Enforce {
		k := &stakes[0]
		e.locked(&t.tx, k.Key.Shards(), func() { e.learn(t, k, &a.Decision) })
	}
}

func (e *Edge) takeLoan(t *trip, s *stop, a *remote.Answer, late bool) {
	k := &t.stakes[s.first]
	e.locked(&t.tx, k.Key.Shards(), func() {
		if s.account != nil && !late {
			s.account.asking = false
		}
		switch {
		case a.Err != nil:
			return
		case s.account == nil:
		case late || s.account.limit != k.limit:
			e.giveBack(&account{subject: k.subject, held: a.Errand.Units, chargedAt: a.Errand.ChargedAt, tenure: a.Errand.Tenure})
		default:
			e.receive(s.account, &a.Errand, &a.Decision, k.demand.Cost, t.sent, t.tx.Clocks().Mono)
		}
		if !late {
			e.learn(t, k, &a.Decision)
		}
	})
}

// takeBack undoes a call that the upstream has decided after the edge did, which would otherwise count twice.
func (e *Edge) takeBack(t *trip, s *stop, d *engine.Decision, decidedAt limiter.Micros) {
	if !d.Allowed || s.action == limiter.Peek || s.action == limiter.Clear {
		return
	}
	for i := s.first; i < s.end; i++ {
		k := &t.stakes[i]
		errand := engine.Errand{Task: engine.GiveBack, Units: k.demand.Cost, ChargedAt: decidedAt, Tenure: engine.AnyTenure}
		if s.action == limiter.Refund {
			errand.Task = engine.Report
		}
		switch {
		case k.mode == policy.Off || k.demand.Cost == 0:
		case k.limit.Algorithm == limiter.Concurrency:
			e.locked(&t.tx, k.Key.Shards(), func() { e.takeLateLease(&t.tx, k) })
		// Under the other fallbacks, nothing else records a forced charge or a refund.
		case s.action == limiter.Take || e.Fallback == Local:
			e.returns.add(k.errand(&errand))
		}
	}
}
