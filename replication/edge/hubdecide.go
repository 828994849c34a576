package edge

import (
	"errors"

	"limitd/engine"
	"limitd/internal/wire"
)

var errPart = errors.New("an edge sends whole chains")

// inOrder keeps a report from getting ahead of one that may have to be sent again. It holds that one's error.
type inOrder struct{ missed error }

func (o *inOrder) decide(decider engine.Decider, r *engine.Request, d *engine.Decision) error {
	switch {
	case r.Part != nil:
		return errPart
	case r.Errand == nil || r.Errand.Serial == 0:
		return decider.Decide(r, d)
	case o.missed != nil:
		return o.missed
	}
	err := decider.Decide(r, d)
	if errors.Is(err, engine.ErrUnavailable) {
		o.missed = err
	}
	return err
}

func (h *Hub) decideHere(w *worker, requests *wire.Reader, at engine.Instant) {
	var order inOrder
	decide := func(r *engine.Request, d *engine.Decision) error {
		r.At = at
		if r.Errand != nil && r.Errand.Task == engine.Borrow {
			r.Errand.Tenure = h.tenure
		}
		return order.decide(h.Store, r, d)
	}
	for requests.More() {
		w.server.Read(requests.Field())
		w.field = w.server.Answer(w.field[:0], decide)
		w.answer = wire.AppendField(w.answer, w.field)
	}
}

// decideInCluster has requests on different shards take their ways to their owners at the same time.
func (h *Hub) decideInCluster(w *worker, requests *wire.Reader) {
	type job struct {
		*worker
		done chan struct{}
	}
	var orders [engine.ShardCount]inOrder
	decide := func(r *engine.Request, d *engine.Decision) error {
		return orders[r.Keys[0].Shard()].decide(h.Cluster, r, d)
	}
	for requests.More() {
		var jobs []job
		var last [engine.ShardCount]chan struct{}
		for requests.More() && len(jobs) < maxErrands {
			j := job{h.workers.Get().(*worker), make(chan struct{})}
			var earlier []chan struct{}
			for shard := range j.server.Read(requests.Field()).All() {
				if last[shard] != nil {
					earlier = append(earlier, last[shard])
				}
				// Nothing has to wait for a question about how a limit stands.
				if e := j.server.Errand(); e == nil || e.Task != engine.Borrow || e.Units != 0 || e.Serial != 0 {
					last[shard] = j.done
				}
			}
			jobs = append(jobs, j)
			go func() {
				defer close(j.done)
				defer h.survivePanic(func() { j.field = nil })
				for _, done := range earlier {
					<-done
				}
				j.field = j.server.Answer(j.field[:0], decide)
			}()
		}
		for _, j := range jobs {
			<-j.done
			w.answer = wire.AppendField(w.answer, j.field)
			h.workers.Put(j.worker)
		}
	}
}
