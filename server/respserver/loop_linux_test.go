package respserver

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"limitd/commands"
	"limitd/engine"
	"limitd/internal/resptest"
)

func (s testServer) inLoops() (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if c.loop.Load() != nil {
			count++
		}
	}
	return count
}

// oneLoop returns a server with that many clients, all in the same loop.
func oneLoop(t *testing.T, config commands.Config, count int) (s testServer, clients []*testClient) {
	processors := runtime.GOMAXPROCS(1)
	defer runtime.GOMAXPROCS(processors)
	s = startServer(t, config, alwaysJoin)
	for range count {
		clients = append(clients, s.dial())
	}
	until(t, "all had joined", func() bool { return s.inLoops() == count })
	return s, clients
}

func TestALoopGivesEachMemberItsOwnReplies(t *testing.T) {
	_, clients := oneLoop(t, commands.Config{}, 300)
	for round := range 10 {
		text := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", i*round*round)) }
		for i, c := range clients {
			c.send(frame("ECHO", text(i)) + frame("INCR", fmt.Sprint(i))[:i%2*10])
		}
		for i, c := range clients {
			c.expect(`"` + text(i) + `"`).send(frame("INCR", fmt.Sprint(i))[i%2*10:])
		}
		for _, c := range clients {
			c.expect(fmt.Sprint(round + 1))
		}
	}
}

func TestACommandThatWaitsHoldsNoOtherMemberUp(t *testing.T) {
	s, clients := oneLoop(t, commands.Config{}, 8)
	var tx engine.Tx
	s.host.Store.Begin(&tx, engine.AllShards, s.host.Store.Now())
	unlock := sync.OnceFunc(tx.End)
	defer unlock()
	for i, c := range clients {
		c.send([]string{"ECHO a\r\n", "INCR k\r\n"}[i%2])
	}
	for i := 0; i < len(clients); i += 2 {
		clients[i].expect(`"a"`).send("ECHO b\r\n").expect(`"b"`)
	}
	unlock()
	for i := 1; i < len(clients); i += 2 {
		clients[i].expect("")
	}
	clients[1].send("GET k\r\n").expect(`"4"`)
}

func TestAMemberCanKillAnother(t *testing.T) {
	s, clients := oneLoop(t, commands.Config{}, 3)
	clients[0].send("CLIENT KILL ADDR " + clients[1].LocalAddr().String() + "\r\n").expect("1")
	clients[1].expectEnd()
	clients[2].send("PING\r\n").expect("PONG")
	until(t, "the connection was gone", func() bool { return s.count.Load() == 2 })
}

func TestAPanicCostsALoopOneMember(t *testing.T) {
	_, clients := oneLoop(t, commands.Config{Shutdown: func(bool) { panic("a fault") }}, 2)
	if reply, err := resptest.Read(clients[0].send("ECHO a\r\nSHUTDOWN\r\nECHO b\r\n").reader); !errors.Is(err, io.EOF) {
		t.Fatalf("got %s, %v", reply, err)
	}
	clients[1].send("ECHO c\r\n").expect(`"c"`)
}

func TestASlowBatchKeepsItsConnectionOutOfLoopsForAWhile(t *testing.T) {
	var now atomic.Int64
	takeAMillisecond := func() error {
		now.Add(int64(time.Millisecond))
		return nil
	}
	s := startServer(t, commands.Config{ReloadPolicies: takeAMillisecond}, func(s *Server) {
		s.loops.crowd, s.loops.stallCheck, s.loops.now = 1, time.Hour, func() time.Duration { return time.Duration(now.Load()) }
	})
	c := s.dial()
	joinsAfter := func(batches int) {
		t.Helper()
		for range batches - 1 {
			c.send("PING\r\n").expect("PONG")
		}
		if s.inLoops() != 0 {
			t.Fatalf("it had joined before %d batches", batches)
		}
		c.send("PING\r\n").expect("PONG")
		until(t, "it had joined", func() bool { return s.inLoops() == 1 })
	}
	joinsAfter(minProbation)
	c.send("POLICY RELOAD\r\n").expect("OK")
	penalty := int(time.Millisecond / slowShare)
	joinsAfter(penalty)

	// Quick batches can pay ahead.
	for range penalty + penalty/2 {
		c.send("PING\r\n").expect("PONG")
	}
	c.send("POLICY RELOAD\r\n").expect("OK")
	if s.inLoops() != 1 {
		t.Fatal("it had to leave")
	}
	c.send("POLICY RELOAD\r\n").expect("OK")
	joinsAfter(penalty / 2)
}
