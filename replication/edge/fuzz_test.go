package edge

import (
	"bytes"
	"testing"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/fakeclock"
	"limitd/internal/wire"
	"limitd/replication/remote"
)

func newFuzzNode(t *testing.T) (node, *fakeclock.Clock) {
	clock := fakeclock.New(fakeclock.Start)
	store := engine.New(engine.Config{Clock: clock, MaxMemory: 1 << 30})
	t.Cleanup(store.Close)
	return newNode(t, store), clock
}

// Nothing that an edge asks panics the upstream, or leaves a key that cannot be read.
func FuzzQuestions(f *testing.F) {
	for _, text := range []string{"THROTTLE 900 0.25", "LEAK 9 1/m", "SLIDE 9 1m", "SLIDE 900 1m BUCKETS 7", "WINDOW 900 week TZ Asia/Tokyo", "ACQUIRE 9 1m"} {
		terms, err := limiter.ParseLimits(bytes.Fields([]byte(text)))
		if err != nil {
			f.Fatal(err)
		}
		term := terms[0]
		term.Key = []byte("k")
		term.ID = []byte("x")
		call := func(action limiter.Action, op remote.Operation) []byte {
			return remote.AppendOperation(nil, 0, action, term, op)
		}
		policyName := []byte("api")
		report := call(limiter.Force, &remote.Report{Edge: 1, Serial: 1, Policy: policyName, Units: 5, Age: 7})
		f.Add(report, call(limiter.Refund, &remote.Report{Edge: 1, Serial: 2, Policy: policyName, Units: 2}))
		f.Add(report, call(limiter.Take, &remote.Grant{Policy: policyName, Wanted: 5}))
		f.Add(report, call(limiter.Take, &remote.Cancel{Receipt: []byte("\x0212"), Units: 5}))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		n, clock := newFuzzNode(t)
		hub := NewHub(HubConfig{Store: n.store, Decider: n.decider.(remote.Local).Decider})
		for _, question := range [][]byte{first, second, first} {
			_, _ = hub.serveDecisions(question, nil)
			_, _ = hub.serveSettings(question, nil)
			clock.Advance(1e9)
			var tx engine.Tx
			n.store.Begin(&tx, engine.AllShards, n.store.Now())
			if _, err := decide.Inspect(&tx, 0, new(engine.NewKey([]byte("k")))); err != nil {
				t.Error(err)
			}
			tx.End()
		}
		n.expect("SLIDE untouched 2 1", "true 2 1")
	})
}

// Nothing that passes for settings panics the edge, then or when it decides by them.
func FuzzSettings(f *testing.F) {
	upstream := engine.New(engine.Config{Clock: engine.SystemClock(), MaxMemory: 1 << 30})
	defer upstream.Close()
	plan, _ := policy.ParsePlan("USE api")
	registry := upstream.Policies()
	if err := registry.InstallText("file", []byte("policies: {api: {limits: [WINDOW 5 1h]}}")); err != nil || registry.SetOverride("api", []byte("k"), plan) != nil {
		f.Fatal(err)
	}
	f.Add(appendSettings(nil, registry, policy.Version{}))
	f.Fuzz(func(t *testing.T, settings []byte) {
		n, _ := newFuzzNode(t)
		_, _ = applySettings(n.store.Policies(), new(wire.NewReader(settings)))
		_, _ = n.decide("LIMIT k api")
		n.expect("SLIDE untouched 2 1", "true 2")
	})
}
