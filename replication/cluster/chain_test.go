package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/fakeclock"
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
	c := New(Config{Store: store, Log: slog.New(slog.DiscardHandler)})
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

func (n *loneNode) request(command string) *engine.Request {
	n.t.Helper()
	r := new(engine.Request)
	if err := r.Parse(bytes.Fields([]byte(command))); err != nil {
		n.t.Fatalf("%s: %v", command, err)
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	return r
}

func (n *loneNode) expect(command string, allowed bool, remaining int64) (d engine.Decision) {
	n.t.Helper()
	if err := n.Decide(n.request(command), &d); err != nil || d.Allowed != allowed || d.Remaining != remaining {
		n.t.Fatalf("%s: got %+v, %v; want %v with %d left", command, d, err, allowed, remaining)
	}
	return d
}

// charged returns the first part of a chain, just after its charge.
func (n *loneNode) charged(command string) *part {
	n.t.Helper()
	p := split(n.request(command))[0]
	if err := n.step(p, engine.Charge); err != nil || !p.decision.Allowed {
		n.t.Fatalf("%s: got %+v, %v", command, p.decision, err)
	}
	return p
}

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
		if err := n.step(p, engine.Probe); err != nil {
			t.Fatal(err)
		}
	}
	if inChargingOrder(parts, limiter.Take)[1] != parts[0] {
		t.Fatal("the lease shrinks before the chain is sure to pass")
	}
}

func TestARetryIsKnownAfterItsShardsHaveParted(t *testing.T) {
	n, chain := newLoneNode(t), "SLIDE a 10 60 AND SLIDE b 10 60 ID once"
	n.expect(chain, true, 9)
	if err := n.decideInParts(n.request(chain), new(engine.Decision)); err != nil {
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
		err := n.decideInParts(n.request("SLIDE a 10 60 AND SLIDE b 10 998 AND SLIDE b 10 999 "+action), new(engine.Decision))
		if err == nil || errors.Is(err, ErrUncertain) != uncertain {
			t.Fatalf("%q: got %v", action, err)
		}
		if !uncertain {
			n.expect("SLIDE a 10 60 PEEK", true, 10)
		}
	}
}

func TestOnlyTheOwnerThatChargedUndoes(t *testing.T) {
	for name, change := range map[string]func(*Topology, int){
		"owner again": func(next *Topology, shard int) { next.Shards[shard].Owner.Since++ },
		"restarted":   func(next *Topology, _ int) { next.Nodes[0].Boot = "2" },
	} {
		t.Run(name, func(t *testing.T) {
			n := newLoneNode(t)
			p := n.charged("WINDOW a 1 60 AND SLIDE b 1 1")
			// The new owner never had the charge, and has admitted another call.
			n.Store.Drop(engine.AllShards)
			next := n.Topology().clone()
			change(next, p.request.Keys[0].Shard())
			n.self = next.Nodes[0].Identity
			n.topology.Store(next)
			n.expect("WINDOW a 1 60", true, 0)
			if n.undo(p) {
				t.Error("the charge counts as undone")
			}
			n.expect("WINDOW a 1 60", false, 0)
		})
	}
}
