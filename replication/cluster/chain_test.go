package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/fakeclock"
	"limitd/replication/backend"
	"limitd/replication/remote"
)

// loneNode owns every shard, so that a test can come between the steps of a chain. The keys a and b are in different shards.
type loneNode struct {
	*Cluster
	t     testing.TB
	clock *fakeclock.Clock
}

func newLoneNode(t testing.TB) *loneNode {
	clock := fakeclock.New(fakeclock.Start)
	store := engine.New(engine.Config{Clock: clock, MaxMemory: 1 << 30, Available: 3 << 29})
	c := New(Config{Store: store, Decider: decide.New(store), Log: slog.New(slog.DiscardHandler)})
	c.self = Identity{ID: "self", Boot: "1"}
	c.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("there is no network") }
	store.Serve(engine.AllShards)
	store.ServeUntil(math.MaxInt64)
	t.Cleanup(store.Close)
	t.Cleanup(c.close)
	topology := &Topology{Formed: true, Nodes: []Node{{Identity: c.self}}}
	for i := range topology.Shards {
		topology.Shards[i].Owner = Holder{c.self.ID, 1}
	}
	c.topology.Store(topology)
	return &loneNode{c, t, clock}
}

func (n *loneNode) request(command string) *decide.Request {
	n.t.Helper()
	r := new(decide.Request)
	args := bytes.Fields([]byte(command))
	if string(args[0]) == "RELEASE" {
		r.SetRelease(args[1], args[2])
	} else if err := r.Parse(args); err != nil {
		n.t.Fatalf("%s: %v", command, err)
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	r.At = n.Store.Now()
	return r
}

func (n *loneNode) expect(command string, allowed bool, remaining int64) (d decide.Decision) {
	n.t.Helper()
	if err := backend.Decide(n, n.request(command), &d); err != nil || d.Allowed != allowed || d.Remaining != remaining {
		n.t.Fatalf("%s: got %+v, %v; want %v with %d left", command, d, err, allowed, remaining)
	}
	return d
}

// charged returns the first part of a chain, just after its charge.
func (n *loneNode) charged(command string) *part {
	n.t.Helper()
	p := split(n.request(command))[0]
	if err := n.step(remote.Charge, p); err != nil || !p.decision.Allowed {
		n.t.Fatalf("%s: got %+v, %v", command, p.decision, err)
	}
	return p
}

func (n *loneNode) undo(p *part) bool { return n.cancel([]*part{p}) }

func (n *loneNode) fill(key string, states int) {
	for i := range states {
		n.expect(fmt.Sprint("SLIDE ", key, " 10 ", 100+i), true, 9)
	}
}

func TestUndoPutsBackALeaseThatWasHeld(t *testing.T) {
	for _, term := range []string{"ACQUIRE a 5 60 COST 2", "ACQUIRE a 5 600 COST 4", "ACQUIRE a 5 60 COST 1", "ACQUIRE a 5 1"} {
		t.Run(term, func(t *testing.T) {
			n := newLoneNode(t)
			n.expect("ACQUIRE a 5 60 COST 2 ID x", true, 3)
			n.clock.Advance(10 * time.Second)
			p := n.charged(term + " ID x AND SLIDE b 1 1")
			n.clock.Advance(2 * time.Second)
			if !n.undo(p) {
				t.Fatal("the undo failed")
			}
			if d := n.expect("ACQUIRE a 5 60 COST 4 ID y", false, 3); d.Wait != 48*limiter.Second {
				t.Fatalf("the lease ends in %d µs", d.Wait)
			}
		})
	}
}

func TestUndoLeavesALeaseToALaterCall(t *testing.T) {
	n := newLoneNode(t)
	n.undo(n.charged("ACQUIRE a 1 60 ID x AND SLIDE b 1 1"))
	n.expect("ACQUIRE a 1 60 COST 0", true, 1)
	p := n.charged("ACQUIRE a 1 60 ID x AND SLIDE b 1 1")
	n.expect("ACQUIRE a 1 60 ID x", true, 0)
	n.undo(p)
	n.expect("ACQUIRE a 1 60 ID y", false, 0)
}

func TestAHeldLeaseIsChargedLast(t *testing.T) {
	n := newLoneNode(t)
	n.expect("ACQUIRE a 5 60 COST 5 ID x", true, 0)
	parts := split(n.request("ACQUIRE a 5 60 ID x AND SLIDE b 1 1"))
	for _, p := range parts {
		if err := n.step(remote.Check, p); err != nil {
			t.Fatal(err)
		}
	}
	if inChargingOrder(parts)[1] != parts[0] {
		t.Fatal("the lease shrinks before the chain is sure to pass")
	}
}

func TestARetryIsKnownAfterItsShardsHaveParted(t *testing.T) {
	n, chain := newLoneNode(t), "SLIDE a 10 60 AND SLIDE b 10 60 ID once"
	n.expect(chain, true, 9)
	if err := n.decideInParts(n.request(chain), new(decide.Decision)); err != nil {
		t.Fatal(err)
	}
	n.expect("SLIDE a 10 60 PEEK", true, 9)
	n.expect("SLIDE b 10 60 PEEK", true, 9)
}

func TestAFailedChainThatStaysChargedIsUncertain(t *testing.T) {
	for action, uncertain := range map[string]bool{"": false, "FORCE": true} {
		// Each of the new states has room by itself, so only the last charge fails.
		n := newLoneNode(t)
		n.fill("b", engine.MaxStates-1)
		err := n.decideInParts(n.request("SLIDE a 10 60 AND SLIDE b 10 998 AND SLIDE b 10 999 "+action), new(decide.Decision))
		if err == nil || errors.Is(err, ErrUncertain) != uncertain {
			t.Fatalf("%q: got %v", action, err)
		}
		if !uncertain {
			n.expect("SLIDE a 10 60 PEEK", true, 10)
		}
	}
}

func TestOnlyTheOwnerThatChargedUndoes(t *testing.T) {
	for _, chain := range []string{"WINDOW a 1 60 AND SLIDE b 1 1", "WINDOW a 1 60 AND SLIDE b 1 1 ID x"} {
		n := newLoneNode(t)
		p := n.charged(chain)
		// The shard has been elsewhere, where the charge was lost and another call admitted.
		n.Store.Serve(0)
		n.Store.Serve(engine.AllShards)
		if n.undo(p) {
			t.Error("the charge counts as undone")
		}
		n.expect("WINDOW a 1 60", false, 0)
	}
}

// The node that decides a chain may die after any of its steps.
func TestARetryOfAChainWithALeaseChargesEachPartOnce(t *testing.T) {
	for _, chain := range []string{
		"ACQUIRE a 9 1m ID x AND WINDOW b 9 year",
		"WINDOW b 9 year AND ACQUIRE a 9 1m ID x AND ACQUIRE c 9 1m ID y AND WINDOW d 9 year",
		"LIMIT a jobs ID x AND WINDOW b 9 year AND ACQUIRE c 9 1m ID y",
	} {
		for charged := range strings.Count(chain, "AND") + 2 {
			n := newLoneNode(t)
			n.setPolicy("jobs", "ACQUIRE 9 1m AND WINDOW 9 year")
			for _, p := range n.checked(chain)[:charged] {
				n.must(n.step(remote.Charge, p))
			}
			n.expect(chain, true, 8)
			n.expect(chain, true, 8)
			n.expect("WINDOW b 9 year PEEK", true, 8)
			n.expect("RELEASE a x", true, 0)
			n.expect(chain, true, 7)
			n.expect("WINDOW b 9 year PEEK", true, 7)
			if strings.HasPrefix(chain, "LIMIT") {
				n.expect("LIMIT a jobs PEEK", true, 7)
			}
		}
	}
}

// checked returns the parts of a chain with a lease, in the order in which they are charged.
func (n *loneNode) checked(chain string) []*part {
	parts := split(n.request(chain))
	n.must(n.step(remote.Check, parts...))
	for _, p := range parts {
		p.op.CallTakesLeases = true
	}
	return inChargingOrder(parts)
}

func (n *loneNode) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *loneNode) setPolicy(name, text string) {
	plan, err := policy.ParsePlan(text)
	n.must(err)
	n.must(n.Store.Policies().Set(name, plan))
}

func TestAnAttemptThatIsOvertakenChargesNothingMore(t *testing.T) {
	n := newLoneNode(t)
	const chain = "ACQUIRE a 9 1m ID x AND WINDOW b 9 year"
	slow := split(n.request(chain))
	n.must(n.step(remote.Check, slow...))
	n.expect(chain, true, 8)
	n.must(n.apply(slow, limiter.Take))
	n.expect("WINDOW b 9 year PEEK", true, 8)
	n.expect("ACQUIRE a 9 1m PEEK", true, 8)
}

func TestAChargeStaysWhileAnyAttemptReliesOnIt(t *testing.T) {
	n := newLoneNode(t)
	const chain = "WINDOW a 9 year AND WINDOW b 9 year ID x"
	first := n.charged(chain)
	second := n.charged(chain)
	n.undo(first)
	n.expect("WINDOW a 9 year PEEK", true, 8)
	n.undo(second)
	n.expect("WINDOW a 9 year PEEK", true, 9)
	n.expect(chain, true, 8)
}

func TestARefundByIDWorksInParts(t *testing.T) {
	n := newLoneNode(t)
	n.expect("WINDOW a 100 year COST 30 AND WINDOW b 100 year COST 40 ID x", true, 60)
	n.expect("WINDOW a 100 year AND WINDOW b 100 year REFUND ID y", false, 60)
	for range 2 {
		n.expect("WINDOW a 100 year COST 1 AND WINDOW b 100 year COST 15 AND WINDOW c 100 year REFUND ID x", true, 71)
	}
	n.expect("WINDOW b 100 year PEEK", true, 75)
	n.expect("WINDOW a 100 year AND WINDOW b 100 year REFUND ID x", true, 100)
}

func TestTheReceiptOfASplitChainIsCancelledOnce(t *testing.T) {
	n := newLoneNode(t)
	const chain = "WINDOW a 9 year AND SLIDE a 9 1h AND ACQUIRE b 9 1m ID x"
	n.expect("WINDOW a 9 year AND SLIDE a 9 1h", true, 8)
	r := n.request(chain)
	r.Receipt = new(decide.Receipt)
	n.must(backend.Decide(n, r, new(decide.Decision)))
	r.Operation = &remote.Cancel{Receipt: *r.Receipt, Units: decide.AllUnits}
	r.Receipt = nil
	n.must(backend.Decide(n, r, new(decide.Decision)))
	n.expect("WINDOW a 9 year PEEK", true, 8)
	n.expect("SLIDE a 9 1h PEEK", true, 8)
	n.expect("ACQUIRE b 9 1m PEEK", true, 9)
}

func TestAChainStaysChargedIfItsLeaseCannotBeTakenBack(t *testing.T) {
	for moved, remaining := range map[bool]int64{false: 9, true: 8} {
		n := newLoneNode(t)
		r := n.request("WINDOW a 9 year AND ACQUIRE b 9 1m ID x")
		r.Receipt = new(decide.Receipt)
		n.must(backend.Decide(n, r, new(decide.Decision)))
		if moved {
			n.Store.Serve(engine.AllShards &^ r.Keys[1].Shards())
			n.Store.Serve(engine.AllShards)
		}
		r.Operation = &remote.Cancel{Receipt: *r.Receipt, Units: decide.AllUnits, LeasesFirst: true}
		r.Receipt = nil
		n.must(backend.Decide(n, r, new(decide.Decision)))
		n.expect("WINDOW a 9 year PEEK", true, remaining)
		n.expect("ACQUIRE b 9 1m PEEK", true, remaining)
	}
}
