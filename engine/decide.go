package engine

import (
	"slices"

	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Decide decides a request whose keys tx holds.
//
// The enforced limits are settled together, and alone make the answer. Each shadow
// policy is then settled by itself. When the whole server is in shadow mode, all that
// happens just the same, and only the answer is withheld.
func (tx *Tx) Decide(r *Request, d *Decision) error {
	if err := tx.expand(r); err != nil {
		return err
	}
	return tx.decideExpanded(r, d)
}

func (tx *Tx) decideExpanded(r *Request, d *Decision) error {
	w, mode := &tx.work, tx.store.policies.ServerMode()
	var id callID
	if mode != policy.Off && tx.identify(r, &id) && tx.recall(r, &id, d) {
		if mode == policy.Shadow {
			w.unlimited(d)
		}
		return nil
	}

	allowed, deciding := true, w.lowest
	if mode != policy.Off && len(w.enforced) > 0 {
		c, err := tx.settle(r, r.Action, w.enforced, id.remember, d)
		if err == nil {
			allowed, deciding = d.Allowed, c.limit
			if !allowed && r.Action == limiter.Take {
				tx.noteDenial(r, c, resultOf(false, mode))
			}
		} else if mode == policy.Enforce {
			return err
		} else {
			mode = policy.Off // a dark launch fails no call
		}
	}
	if mode != policy.Enforce || len(w.enforced) == 0 {
		w.unlimited(d)
	}
	result := resultOf(allowed, mode)
	if len(w.policies) > 0 {
		if shadowDenier := tx.settlePolicies(r, mode, allowed); shadowDenier != nil && allowed {
			result, deciding = policy.ShadowDenied, shadowDenier
		}
	}
	if id.remember && allowed && mode != policy.Off {
		tx.remember(r, &id, d)
	}
	if isTraffic(r.Action) {
		count := &tx.store.shards[r.Keys[0].shard()].stats.decisions[deciding.Algorithm][result]
		*count++
		if tx.undo.active {
			tx.undo.decisions = append(tx.undo.decisions, count)
		}
	}
	return nil
}

// isTraffic says whether calls with that action count as decisions in the statistics.
func isTraffic(action limiter.Action) bool { return action == limiter.Take || action == limiter.Force }

func resultOf(passed bool, mode policy.Mode) policy.Result {
	switch {
	case passed:
		return policy.Allowed
	case mode == policy.Enforce:
		return policy.Denied
	}
	return policy.ShadowDenied
}

// unlimited is the answer when no limit is enforced.
func (w *scratch) unlimited(d *Decision) {
	*d = Decision{Allowed: true, Limit: w.lowest.Max, Remaining: w.lowest.Max, Position: w.lowestPosition}
}

// settlePolicies runs the shadow policies and counts every policy's result. It returns
// a shadow limit that would have denied the call, if there is one.
func (tx *Tx) settlePolicies(r *Request, serverMode policy.Mode, allowed bool) (shadowDenier *limiter.Limit) {
	w, action := &tx.work, r.Action
	if !allowed && action == limiter.Take {
		action = limiter.Peek
	}
	for _, use := range w.policies {
		passed, mode := true, max(use.mode, serverMode)
		switch {
		case mode == policy.Off:
		case use.mode == policy.Enforce:
			passed = allowed || !slices.ContainsFunc(w.enforced[use.first:use.end], func(c check) bool { return c.standing.Wait != 0 })
		default:
			var would Decision
			if c, err := tx.settle(r, action, w.shadow[use.first:use.end], false, &would); err == nil && !would.Allowed {
				passed, shadowDenier = false, c.limit
				if r.Action == limiter.Take {
					tx.noteDenial(r, c, policy.ShadowDenied)
				}
			}
		}
		if isTraffic(r.Action) {
			count := use.policy.Counter(r.Keys[0].shard(), resultOf(passed, mode))
			count.Add(1)
			if tx.undo.active {
				tx.undo.results = append(tx.undo.results, count)
			}
		}
	}
	return shadowDenier
}
