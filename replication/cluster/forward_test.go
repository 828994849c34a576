package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/engine/decide"
	"limitd/internal/simnet"
	"limitd/replication/backend"
	"limitd/replication/rpc"
)

func echo(request, reply []byte) ([]byte, bool) { return append(reply, request...), len(request) > 0 }

// pair is a node that owns the even shards, and one that owns the odd ones. Each is the other's replica.
type pair struct {
	caller, owner *Cluster
	// ran has each request's number, which is the size of its reply.
	ran chan int
}

func inPair(t *testing.T, test func(*testing.T, *pair)) {
	simnet.Simulate(t, func(t *testing.T) {
		p := &pair{newLoneNode(t).Cluster, newLoneNode(t).Cluster, make(chan int, 100)}
		p.owner.self = Identity{ID: "owner", Boot: "1", PeerAddress: "owner"}
		topology := &Topology{Version: 1, Formed: true, Nodes: []Node{{Identity: p.caller.self}, {Identity: p.owner.self}}}
		for i := range topology.Shards {
			topology.Shards[i] = Assignment{Owner: Holder{topology.Nodes[i%2].ID, 1}, Replica: Holder{topology.Nodes[1-i%2].ID, 1}}
		}
		var path simnet.Path
		path.Listen(p.owner.servePeer)
		p.caller.Dial = func(context.Context, string) (net.Conn, error) { return path.Dial() }
		for _, c := range []*Cluster{p.owner, p.caller} {
			c.executors.New = func() backend.Executor { return p.execute }
			c.adopt(topology)
		}
		test(t, p)
		p.caller.close()
		p.owner.close()
		path.Cut()
		time.Sleep(2 * time.Second)
		for _, c := range []*Cluster{p.owner, p.caller} {
			if held := c.Store.Budget().Held(budget.Work); held != 0 {
				t.Errorf("%d bytes stay held on %s", held, c.self.ID)
			}
		}
	})
}

// unserved is the size to ask for to be refused, as by a node without its lease.
const unserved = -1

func (p *pair) execute(request, reply []byte) ([]byte, bool) {
	size, _ := strconv.Atoi(string(bytes.TrimSpace(request)))
	if size == unserved {
		return reply, false
	}
	p.ran <- size
	return append(reply, make([]byte, size)...), true
}

// forward returns the size of each reply or its error, and the most bytes of replies that were held at once.
func (p *pair) forward(requests []backend.Command) (results []any, most int) {
	for i := range requests {
		if !requests[i].Done() {
			p.caller.Forward(requests[i:])
		}
		held := 0
		for _, r := range requests {
			held += len(r.Reply)
		}
		most, results = max(most, held), append(results, len(requests[i].Reply))
		if requests[i].Err != nil {
			results[i] = requests[i].Err
		}
		requests[i].Release()
	}
	return results, most
}

func asking(shard, size int) backend.Command {
	return backend.Command{Shard: shard, Request: fmt.Append(nil, size)}
}

// crowdOut leaves nothing for large messages, until the function that it returns is called.
func crowdOut(c *Cluster) (relent func()) {
	all := int(c.Store.Budget().Room(budget.Work))
	c.Store.Budget().Add(budget.Work, all)
	return func() { c.Store.Budget().Add(budget.Work, -all) }
}

func TestLargeRepliesComeOneForEachNodeAtATime(t *testing.T) {
	inPair(t, func(t *testing.T, p *pair) {
		const large = 1 << 20
		var requests []backend.Command
		var want []any
		for i := range 30 {
			size := []int{large + i, 5, large + i}[i%3]
			requests, want = append(requests, asking(i/10+i%7/6, size)), append(want, size)
		}
		start := time.Now()
		if got, most := p.forward(requests); fmt.Sprint(got) != fmt.Sprint(want) || most > 2*large+100 || len(p.ran) != len(want) || time.Since(start) > 0 {
			t.Errorf("got %v from %d runs in %s, with %d bytes at once", got, len(p.ran), time.Since(start), most)
		}
	})
}

func TestAReplyWithoutRoomFailsAloneAndIsNotAskedForAgain(t *testing.T) {
	// The second ends where the kept part of its answer does, give or take.
	for _, size := range []int{1 << 20, rpc.Small - 12, rpc.Small - 13, rpc.Small - 15} {
		inPair(t, func(t *testing.T, p *pair) {
			defer crowdOut(p.caller)()
			requests := []backend.Command{asking(1, 5), asking(1, size), asking(1, 1<<20), asking(1, 7)}
			requests[2].OnlyReads = true
			want := []any{5, backend.ErrReplyLost, backend.ErrNoRoomForReply, 7}
			if size <= rpc.Small-13 {
				want[1] = size
			}
			if got, _ := p.forward(requests); fmt.Sprint(got) != fmt.Sprint(want) || len(p.ran) != len(want) {
				t.Errorf("%d: got %v from %d runs", size, got, len(p.ran))
			}
		})
	}
}

func TestACommandThatItsOwnerHasNoRoomForIsRefusedAlone(t *testing.T) {
	inPair(t, func(t *testing.T, p *pair) {
		defer crowdOut(p.owner)()
		large := asking(1, 6)
		large.Request = append(large.Request, bytes.Repeat([]byte(" "), 1<<20)...)
		got, _ := p.forward([]backend.Command{asking(1, 5), large, asking(1, 7)})
		if fmt.Sprint(got) != fmt.Sprint([]any{5, backend.ErrNoRoomForCommand, 7}) || len(p.ran) != 2 {
			t.Errorf("got %v from %d runs", got, len(p.ran))
		}
	})
}

func TestALargeMessageIsPublishedOnlyWhereThereIsRoom(t *testing.T) {
	inPair(t, func(t *testing.T, p *pair) {
		host := new(testHost)
		p.owner.host = host
		publish := func() {
			for _, size := range []int{5, 1 << 20} {
				p.caller.Publish(nil, make([]byte, size))
				synctest.Wait()
			}
		}
		for _, c := range []*Cluster{p.caller, p.owner} {
			relent := crowdOut(c)
			publish()
			relent()
		}
		publish()
		var delivered []int
		for _, message := range host.delivered {
			delivered = append(delivered, len(message))
		}
		if fmt.Sprint(delivered) != "[5 5 5 1048576]" {
			t.Errorf("got %v", delivered)
		}
	})
}

func TestAnOwnerRefusesNewKeysWhileItsReplicaIsFull(t *testing.T) {
	inPair(t, func(t *testing.T, p *pair) {
		n := &loneNode{Cluster: p.caller, t: t}
		// Both keys are in the same even shard.
		n.expect("THROTTLE {b}old 9 1/h", true, 8)
		full := p.owner.Store.MaxMemory() / 100 * 91
		p.owner.Store.CountMemory(full)
		time.Sleep(time.Second)
		if err := backend.Decide(n, n.request("THROTTLE {b}new 9 1/h"), new(decide.Decision)); !errors.Is(err, engine.ErrOutOfMemory) {
			t.Errorf("got %v", err)
		}
		n.expect("THROTTLE {b}old 9 1/h", true, 7)
		p.owner.Store.CountMemory(-full)
		time.Sleep(time.Second)
		n.expect("THROTTLE {b}new 9 1/h", true, 8)
	})
}

func TestAReplicaEvictsForItsOwnerThoughItHasNoWritesOfItsOwn(t *testing.T) {
	inPair(t, func(t *testing.T, p *pair) {
		const room = 1 << 20
		for _, c := range []*Cluster{p.caller, p.owner} {
			c.Store.SetMaxMemory(4 * room)
			c.Store.SetWhenFull(engine.Evict)
		}
		p.owner.Store.CountMemory(3 * room)
		n, padding := &loneNode{Cluster: p.caller, t: t}, strings.Repeat("x", 500)
		for i := range 2 * room / len(padding) {
			n.expect(fmt.Sprintf("THROTTLE {b}%s%d 9 1/h", padding, i), true, 8)
			if i%100 == 0 {
				time.Sleep(time.Second)
			}
		}
		time.Sleep(time.Second)
		if used := p.owner.Store.UsedMemory(); used >= 4*room {
			t.Errorf("the replica uses %d bytes", used)
		}
	})
}

func TestASlotThatIsNotServedFailsNoLargeRepliesFromOtherNodes(t *testing.T) {
	inPair(t, func(t *testing.T, p *pair) {
		const large = 1 << 20
		start := time.Now()
		got, _ := p.forward([]backend.Command{asking(1, unserved), asking(0, large), asking(3, unserved), asking(0, large)})
		if fmt.Sprint(got) != fmt.Sprint([]any{ErrDown, large, ErrDown, large}) || time.Since(start) >= 2*handoverTimeout {
			t.Errorf("got %v in %s", got, time.Since(start))
		}
	})
}
