package decide

import (
	"slices"

	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// decide decides a call that has been expanded.
func (w *work) decide(d *Decision) error {
	if w.repeatable && w.recall(d) {
		w.relyOnEarlierCharges()
		if w.mode == policy.Shadow {
			w.unlimited(d)
		}
	} else if err := w.decideAnew(d); err != nil {
		return err
	}
	w.fillQuota(d)
	return nil
}

// decideAnew applies the call to its enforced limits together, which alone make the answer, and then to each shadow policy by
// itself. When the whole server is in shadow mode, all that happens just the same, and only the answer is withheld.
func (w *work) decideAnew(d *Decision) error {
	r := w.request
	refundsID := r.Action == limiter.Refund && w.id != nil
	if refundsID {
		chargeOnlyLeases(w.enforced)
		chargeOnlyLeases(w.shadow)
	}
	allowed := true
	deciding := w.lowest
	if w.mode != policy.Off && len(w.enforced) > 0 {
		c, err := w.applyAll(r.Action, w.enforced, w.mustRemember(), d)
		switch {
		case err == nil:
			allowed = d.Allowed
			deciding = c.limit
			if !allowed && r.Action == limiter.Take {
				w.noteDenial(c, resultOf(false, w.mode))
			}
		case w.mode == policy.Enforce:
			return err
		default:
			w.mode = policy.Off // shadow mode fails no call
		}
	}
	if refundsID && w.mode != policy.Off {
		var err error
		if allowed, err = w.refundID(d); err != nil {
			return err
		}
	}
	if w.mode != policy.Enforce || len(w.enforced) == 0 {
		w.unlimited(d)
	}
	result := resultOf(allowed, w.mode)
	if len(w.uses) > 0 {
		if shadowDenier := w.applyToPolicies(allowed); shadowDenier != nil && allowed {
			result = policy.ShadowDenied
			deciding = shadowDenier
		}
	}
	if allowed && w.mode != policy.Off && w.keepsReceipts() {
		w.record(d)
	}
	if isTraffic(r.Action) {
		w.tx.Count(&w.shards[r.Keys[0].Shard()].counts[deciding.Algorithm][result])
	}
	return nil
}

// isTraffic says whether calls with that action charge, and so count as decisions in the statistics.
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
func (w *work) unlimited(d *Decision) {
	*d = Decision{Allowed: true, Limit: w.lowest.Max, Remaining: w.lowest.Max, Position: w.lowestPosition}
}

// applyToPolicies runs the shadow policies and counts every policy's result. It returns a shadow limit that would have denied
// the call, if there is one.
func (w *work) applyToPolicies(allowed bool) (shadowDenier *limiter.Limit) {
	r := w.request
	action := r.Action
	if !allowed && action == limiter.Take {
		action = limiter.Peek
	}
	// Only the enforced limits say whether the call is a renewal, unless it has none.
	renewed := w.renewed
	if renewed {
		chargeOnlyLeases(w.shadow)
	}
	for _, use := range w.uses {
		passed := true
		mode := max(use.mode, w.mode)
		switch {
		case mode == policy.Off:
		case use.mode == policy.Enforce:
			passed = allowed || !slices.ContainsFunc(w.enforced[use.first:use.end], func(c check) bool { return c.standing.Wait != 0 })
		default:
			var would Decision
			c, err := w.applyAll(action, w.shadow[use.first:use.end], false, &would)
			if len(w.enforced) > 0 {
				w.renewed = renewed
			}
			if err == nil && !would.Allowed {
				passed = false
				shadowDenier = c.limit
				if r.Action == limiter.Take {
					w.noteDenial(c, policy.ShadowDenied)
				}
			}
		}
		if isTraffic(r.Action) {
			w.tx.CountShared(use.policy.Counter(uint(r.Keys[0].Shard()), resultOf(passed, mode)))
		}
	}
	return shadowDenier
}
