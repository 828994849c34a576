package replication_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/internal/fakeclock"
	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/replication"
	"limitd/replication/rpc"
	"limitd/replication/standalone"
	servernode "limitd/server/node"
	"limitd/server/respserver"
)

// node is a server on a clock of its own.
type node struct {
	t       *testing.T
	clock   *fakeclock.Clock
	role    *replication.Node
	addr    string
	session *commands.Session
	batch   commands.Batch
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T, at time.Time) *node {
	n, log := &node{t: t, clock: fakeclock.New(at)}, slog.New(slog.DiscardHandler)
	store := engine.New(engine.Config{Clock: n.clock, MaxMemory: 1 << 30})
	host := commandstest.NewHost(&servernode.Node{Store: store}, commands.Config{})
	n.role = replication.NewNode(t.Context(), store, rpc.Security{}, log)
	host.Backend = standalone.New(store, host.Decider, n.role, "")
	must(t, host.Backend.Start(host, func() {}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s := respserver.New(host, listener, nil)
	go s.Serve()
	t.Cleanup(func() { s.Shutdown(context.Background()) })
	n.addr = listener.Addr().String()
	n.session, err = host.Open(commands.Peer{Blocked: func() (context.Context, func()) { return t.Context(), func() {} }})
	must(t, err)
	return n
}

func (n *node) do(format string, values ...any) resptest.Reply {
	args, _, err := new(resp.Framer).Next(fmt.Appendf(nil, format+"\n", values...), &resp.Authenticated, nil)
	must(n.t, err)
	n.batch.Add(args)
	n.session.Run(&n.batch)
	reply, err := resptest.Read(bufio.NewReader(bytes.NewReader(n.batch.Out.Buf)))
	must(n.t, err)
	n.batch.Out.Buf = n.batch.Out.Buf[:0]
	return reply
}

func (n *node) awaitReplica() {
	if reply := n.do("WAIT 1 30000"); reply.Text != "1" {
		n.t.Fatalf("WAIT gave %s", reply)
	}
}

func (n *node) contents() string {
	lines := []string{n.do("POLICY GET api").String()}
	for _, key := range n.do("KEYS *").Items {
		line := key.Text
		for _, read := range []string{"INSPECT %s", "GET %s", "HLEN %s", "ZRANGE %s 0 -1 WITHSCORES", "LRANGE %s 0 -1", "PTTL %s"} {
			line += " " + n.do(read, key).String()
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// The replica starts with other data, and connects again and again while the primary is written.
func TestAReplicaComesToEqualItsPrimary(t *testing.T) {
	primary, replica := startNode(t, fakeclock.Start), startNode(t, fakeclock.Start)
	replica.do("SET own 1")
	replica.do("POLICY SET api SLIDE 1 1")
	replica.do("POLICY SET api FOR own SLIDE 1 1")
	random := rand.New(rand.NewPCG(1, 1))
	writes := []string{
		"ACQUIRE leases 5000 1h ID %[2]d AND SLIDE leases 9999 1h", "ACQUIRE leases 5000 1h ID %[2]d", "RELEASE leases %[2]d", "THROTTLE k%[1]d 9 1/h ID %[2]d",
		"HSET hash %0200[2]d 1", "ZADD zset %[1]d %0200[2]d", "ZREMRANGEBYRANK zset 99 99", "RPUSH list %0200[2]d", "LTRIM list -100 -1",
		"EXPIRE zset 1%[2]d", "DEL k%[1]d", "SET k%[1]d text PX 9%[2]d", "POLICY SET api WINDOW %[1]d day", "POLICY SET api FOR %[1]d SLIDE 1 1", "POLICY DEL api FOR %[1]d",
	}
	for round := range 20 {
		if round%4 == 0 {
			replica.role.Follow(primary.addr, true)
		} else if round == 10 {
			primary.do("FLUSHDB")
		}
		for range 1500 {
			write := writes[random.IntN(len(writes))]
			primary.do("%s", strings.Split(fmt.Sprintf(write+"|%[1]d%[2]d", random.IntN(30), random.IntN(3000)), "|")[0])
		}
		primary.awaitReplica()
		if replica.contents() != primary.contents() {
			t.Fatalf("round %d:\n%.2000s\nwant:\n%.2000s", round, replica.contents(), primary.contents())
		}
	}
}

func TestClocksThatDifferMintNoQuota(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, 20 * time.Second, 1000 * time.Hour} {
		primary, replica := startNode(t, fakeclock.Start), startNode(t, fakeclock.Start.Add(skew))
		primary.do("THROTTLE k 1 1/m AND SLIDE k 1 1m AND ACQUIRE k 1 1m ID a AND WINDOW aligned 1 1m")
		replica.role.Follow(primary.addr, false)
		primary.awaitReplica()
		replica.role.Follow("", false)
		for _, limit := range []string{"THROTTLE k 1 1/m", "SLIDE k 1 1m", "ACQUIRE k 1 1m ID b"} {
			if got := replica.do("%s", limit).String(); got != "[0 1 0 60000 60000]" {
				t.Errorf("skew %s, %s: %s", skew, limit, got)
			}
		}
		// An aligned window ends by the new node's clock, so earlier by the difference at most.
		wait, _ := strconv.ParseInt(replica.do("WINDOW aligned 1 1m").Items[3].Text, 10, 64)
		if want := max(0, time.Minute-skew).Milliseconds(); wait != want {
			t.Errorf("skew %s: the window lasts %d ms, want %d", skew, wait, want)
		}
	}
}
