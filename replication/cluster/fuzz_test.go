package cluster

import (
	"errors"
	"testing"

	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/remote"
)

func decisionCall(r *decide.Request) []byte { return remote.AppendRequest(nil, r, true) }

// No call panics, nor does any answer to it, and the node decides afterwards.
func FuzzCalls(f *testing.F) {
	n := newLoneNode(f)
	for _, limit := range []string{"THROTTLE a 9 0.25", "SLIDE a 9 1m COST 2", "SLIDE a 9 1m BUCKETS 7", "WINDOW a 9 week TZ Asia/Tokyo", "ACQUIRE a 9 1m ID x", "LIMIT a api"} {
		r := n.request(limit + " AND LEAK b 9 1/m ID y")
		r.Quota = new(decide.Quota)
		f.Add(decisionCall(r), decisionCall(n.request(limit+" FORCE")))
		if r.Terms[0].Policy == nil {
			p := n.charged(limit + " AND LEAK b 9 1/m ID y")
			charge := decisionCall(&p.request)
			f.Add(charge, remote.WithOperation(charge, &remote.Cancel{Receipt: p.receipt, Units: decide.AllUnits, LeasesFirst: true}))
		}
	}
	f.Add(wire.AppendField([]byte{3}, []byte("request")), n.report().encode())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		n := newLoneNode(t)
		n.executors.New = func() backend.Executor { return echo }
		for _, message := range [][]byte{first, second, first} {
			// The other calls are Raft's to answer, and FuzzAgreedState has what they carry.
			_, _ = n.serveDecisions(message, nil)
			_, _ = n.executors.Serve(message, nil)
			_, _ = readReport(message)
			r := n.request("SLIDE a 1 1")
			r.Quota = new(decide.Quota)
			r.Operation = new(remote.Part)
			if readAnswer(message, r) == nil && r.Quota.Term != 0 {
				t.Fatalf("an answer names term %d of one", r.Quota.Term)
			}
			n.clock.Advance(1e9)
		}
		n.expect("SLIDE untouched 2 1", true, 1)
	})
}

func TestAPolicyWithoutANameIsUnknownToTheOwnerToo(t *testing.T) {
	n := newLoneNode(t)
	r := n.request("LIMIT a api")
	r.Terms[0] = limiter.Term{Key: []byte("a"), Policy: []byte{}, Cost: 1}
	answer, _ := n.serveDecisions(decisionCall(r), nil)
	if err := readAnswer(answer, r); !errors.Is(err, policy.ErrUnknown) {
		t.Fatalf("got %v", err)
	}
}

func readAnswer(message []byte, r *decide.Request) error {
	answer := remote.ReadAnswer(new(wire.NewReader(message)))
	return answer.Fill(r, new(decide.Decision))
}
