package decide

import (
	"limitd/engine"
	"limitd/engine/limiter"
)

// release ends the lease with the term's id in each of the key's concurrency limits, its policies' too. The decision is allowed
// if any was live.
func (w *work) release(d *Decision) error {
	r := w.request
	item, err := w.tx.OpenAs(r.DB, &r.Keys[0], engine.Limiter)
	if err != nil {
		return err
	}
	// Saving a state can move the others, so their identities are copied out first.
	identities := make([][]byte, 0, engine.MaxStates)
	for _, contents := range item.States() {
		if l, _, body, _ := limiter.ParseIdentity(contents); l.HoldsLeases() {
			start := len(w.identities)
			w.identities = append(w.identities, contents[:len(contents)-len(body)]...)
			identities = append(identities, w.identities[start:])
		}
	}
	*d = Decision{}
	lease := limiter.NewLeaseID(r.Terms[0].ID)
	for _, identity := range identities {
		w.loose.Identity = identity
		w.tx.FindState(&w.loose, r.DB, &r.Keys[0])
		d.Allowed = w.tx.EndLease(&w.loose, lease) || d.Allowed
	}
	return nil
}
