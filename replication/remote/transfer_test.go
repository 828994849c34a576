package remote

import (
	"reflect"
	"testing"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

func TestAPartCrossesTheWireWhole(t *testing.T) {
	sent := engine.Part{
		Step: engine.Undo, ChargedAt: engine.Instant{Mono: 1, Wall: 2}, Held: limiter.HeldLease{Cost: 3, Call: 1<<63 + 4, End: 5},
		Limits: 6, Tenure: 1<<63 + 7, Enforced: true, Leases: true, Repeat: true, Full: true, Stale: true,
	}
	var out transfer
	var got engine.Part
	out.part(&sent)
	(&transfer{from: new(wire.NewReader(out.bytes))}).part(&got)
	if !reflect.DeepEqual(got, sent) {
		t.Fatalf("got %+v, want %+v", got, sent)
	}
}

func TestAnErrandCrossesTheWireWhole(t *testing.T) {
	sent := engine.Errand{
		Task: engine.Report, Units: -1, Held: 2, Scarce: true, ChargedAt: 3, Tenure: 1<<63 + 4, Edge: 1<<63 + 5, Serial: 6, Call: 7, Lasts: 8, Age: 12, Short: true,
	}
	term := limiter.Term{Key: []byte("k"), Policy: []byte("api"), ID: []byte("x"), Cost: 9, Limit: limiter.Limit{Algorithm: limiter.FixedWindow, Max: 10, Period: limiter.Hour}}
	var s Server
	if err := s.read(AppendErrand(nil, 11, term, &sent)); err != nil {
		t.Fatal(err)
	}
	if r := &s.request; *r.Errand != sent || !reflect.DeepEqual(r.Terms, []limiter.Term{term}) || r.DB != 11 {
		t.Fatalf("got %+v and %+v", r.Errand, r.Terms)
	}
}
