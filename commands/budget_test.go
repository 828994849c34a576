package commands_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/engine/budget"
	"limitd/internal/fakeclock"
	"limitd/server/node"
)

// newSmallHost has an allowance of 32 MiB, and can borrow 8 more.
func newSmallHost(t *testing.T) *testHost {
	h := &testHost{t: t, clock: fakeclock.New(fakeclock.Start)}
	store := engine.New(engine.Config{Clock: h.clock, MaxMemory: 16 << 20, Available: 96 << 20})
	t.Cleanup(store.Close)
	h.Host = commandstest.NewHost(&node.Node{Store: store}, commands.Config{})
	return h
}

// crowdOut leaves each pool only a sixteenth of the allowance, until the function that it returns is called.
func (h *testHost) crowdOut() (relent func()) {
	b := h.Store.Budget()
	b.Add(budget.Connections, 64<<20)
	// Input is guaranteed more than the others.
	extra := int(b.Room(budget.Input) - b.Allowance()/16)
	b.Add(budget.Input, extra)
	return func() {
		b.Add(budget.Connections, -64<<20)
		b.Add(budget.Input, -extra)
	}
}

func (c *testClient) sendWords(words ...string) string {
	var args [][]byte
	for _, word := range words {
		args = append(args, []byte(word))
	}
	return c.send(args)[0].String()
}

func TestLargeWorkIsRefusedWhileThereIsNoMemoryForIt(t *testing.T) {
	megabyte := strings.Repeat("x", 1<<20)
	for _, words := range [][]string{
		{"GET", "text"}, {"MGET", "text"}, {"HGET", "hash", "a"}, {"HGETALL", "hash"}, {"LRANGE", "list", "0", "-1"}, {"ZRANGE", "zset", "0", "-1"}, {"KEYS", "*"},
		{"GETEX", "text"}, {"SET", "text", "v", "NX", "GET"}, {"LINDEX", "list", "0"},
		strings.Fields("COMMAND INFO" + strings.Repeat(" client", 1000)), strings.Fields("COMMAND DOCS" + strings.Repeat(" set", 1000)),
		{"EVAL", "return #string.rep('x', 3e6)", "0"}, {"EVAL", "local function f(n) return n > 0 and 1 + f(n - 1) or 0 end return f(9000)", "0"},
		{"EVAL", "--" + megabyte[:100_000], "0"}, {"SCRIPT", "LOAD", "--" + megabyte[:100_000]},
		{"SUBSCRIBE", megabyte + megabyte + megabyte}, {"WATCH", megabyte + megabyte},
	} {
		h := newSmallHost(t)
		c := h.connect()
		for _, write := range [][]string{{"SET", "text"}, {"HSET", "hash", "a"}, {"RPUSH", "list"}, {"ZADD", "zset", "1"}} {
			c.sendWords(append(write, megabyte)...)
		}
		c.sendWords("SET", megabyte, "v")
		relent := h.crowdOut()
		if reply := c.sendWords(words...); !strings.HasPrefix(reply, "(error) OOM") && !strings.Contains(reply, "while others hold much") {
			t.Errorf("%.30s: got %.100s", words, reply)
		}
		c.expect(`EVAL "for i = 1, 1e5 do local garbage = {i} end return redis.call('SLIDE', 'k', 1, 1)[1]" 0`, "1")
		relent()
		if reply := c.sendWords(words...); strings.HasPrefix(reply, "(error)") {
			t.Errorf("%.30s, with memory: got %.100s", words, reply)
		}
		c.Close()
		h.connect().do("SCRIPT FLUSH")
		if h.Store.Budget().Total() != 0 {
			t.Errorf("%.30s: %d bytes stay held", words, h.Store.Budget().Total())
		}
	}
}

func TestAConnectionNeedsMemory(t *testing.T) {
	h := newSmallHost(t)
	first, err := h.Open(commands.Peer{IdleBytes: 30 << 20})
	if _, refusal := h.Open(commands.Peer{IdleBytes: 30 << 20}); err != nil || !errors.Is(refusal, commands.ErrTooManyClients) || h.Clients.Refused.Load() != 1 {
		t.Fatalf("got %v, then %v", err, refusal)
	}
	first.Close()
	if h.Store.Budget().Total() != 0 {
		t.Fatal("the memory is not given back")
	}
}

func TestAMessageCountsOnceAndTheSlowestSubscriberMakesWay(t *testing.T) {
	h, text := newSmallHost(t), strings.Repeat("x", 600<<10)
	c, slowest, slow, alike := h.connect(), h.connect(), h.connect(), h.connect()
	slowest.do("SUBSCRIBE a")
	slow.do("SUBSCRIBE b")
	alike.do("SUBSCRIBE b")
	h.crowdOut()
	for i, channel := range []string{"a", "a", "b", "b"} {
		c.sendWords("PUBLISH", channel, text)
		if slowest.killed != (i == 3) || slow.killed || alike.killed {
			t.Fatalf("after message %d: %v, %v, %v", i, slowest.killed, slow.killed, alike.killed)
		}
	}
	slow.Close()
	alike.Close()
	if h.Store.Budget().Held(budget.Output) != 0 {
		t.Fatal("the messages stay held")
	}
}

func TestLargeWritesWaitForTheirFollowersOnlyAsFarAsMemoryGoes(t *testing.T) {
	h, text := newSmallHost(t), strings.Repeat("x", 1<<20)
	c, follower := h.connect(), h.Store.Feed().Follow()
	// A hot key ships once.
	for range 100 {
		if reply := c.sendWords("SET", "0", text); reply != "OK" {
			t.Fatal(reply)
		}
	}
	for i := range 5 {
		c.sendWords("SET", fmt.Sprint(i), text)
	}
	select {
	case <-h.Store.Feed().Piling():
	default:
		t.Error("the follower is not told")
	}
	h.crowdOut()
	batches, _ := follower.Next(func() {})
	if reply := c.sendWords("SET", "0", text); !strings.Contains(reply, "earlier writes wait") {
		t.Errorf("got %s", reply)
	}
	c.expect("SET 0 small", "OK")
	c.expect("SLIDE new 1 1", "(error) OOM...")
	follower.Done(batches)
	if c.sendWords("SET", "0", text) != "OK" {
		t.Error("the write is still refused")
	}
}

func TestAValueGrowsOnlyWhileItCouldBeShippedWhole(t *testing.T) {
	for _, format := range []string{"HSET k %01000d v", "ACQUIRE k 1e9 1h ID %d", "POLICY SET api FOR %01000d SLIDE 1 1"} {
		h := newSmallHost(t)
		c, follower := h.connect(), h.Store.Feed().Follow()
		c.do("POLICY SET api SLIDE 1 1")
		relent, i := h.crowdOut(), 0
		for ; !c.do(fmt.Sprintf(format, i)).IsError(); i++ {
			batches, _ := follower.Next(func() {})
			follower.Done(batches)
		}
		// Half of the cap has been lent.
		if own := h.Store.UsedMemory() - 8<<20; own < 256<<10 || own > 1<<20 {
			t.Errorf("%s: refused at %d bytes", format, own)
		}
		relent()
		if c.do(fmt.Sprintf(format, i)).IsError() {
			t.Errorf("%s: still refused", format)
		}
	}
}

// faultyLog panics, as a command with a fault would.
type faultyLog struct{}

func (faultyLog) Write([]byte) (int, error) { panic("a fault") }

func TestAPanicLeavesNothingHeld(t *testing.T) {
	const fault = "redis.log(redis.LOG_WARNING, 'text')"
	for _, lines := range [][]string{
		{"MULTI", "GET large", `EVAL "` + fault + `" 0`, "EXEC"},
		{`EVAL "local held = string.rep('x', 3e6) ` + fault + ` return #held" 0`},
	} {
		for sender, run := range map[string]func(*testHost){
			"a client": func(h *testHost) {
				c := h.connect()
				defer c.Close()
				c.pipeline(lines...)
			},
			"another node": func(h *testHost) {
				h.NewEdgeExecutor()(forwarded(lines...), nil, true)
			},
		} {
			h := newSmallHost(t)
			h.connect().sendWords("SET", "large", strings.Repeat("x", 1<<20))
			h.Log = slog.New(slog.NewTextHandler(faultyLog{}, nil))
			func() {
				defer func() { _ = recover() }()
				run(h)
				t.Errorf("%s from %s did not panic", lines, sender)
			}()
			h.connect().do("SCRIPT FLUSH")
			if held := h.Store.Budget().Total(); held != 0 {
				t.Errorf("%s from %s: %d bytes stay held", lines, sender, held)
			}
		}
	}
}

func TestNoShardIsLockedWhileTheCollectorRuns(t *testing.T) {
	h, text := newSmallHost(t), strings.Repeat("x", 1<<20)
	c := h.connect()
	h.Store.Feed().Follow() // so that writes take from the budget
	collections := 0
	h.Store.Budget().SetCollector(func(int64) {
		collections++
		locked := make(chan struct{})
		go func() {
			var tx engine.Tx
			h.Store.Begin(&tx, engine.AllShards, h.Store.Now())
			tx.End()
			close(locked)
		}()
		select {
		case <-locked:
		case <-time.After(10 * time.Second):
			t.Error("a shard is locked")
		}
	})
	for _, words := range [][]string{{"SET", "k", text}, {"GET", "k"}, {"EVAL", "return #string.rep('x', 3e6)", "1", "k"}} {
		before := collections
		c.sendWords(words...)
		c.sendWords("PING")
		if collections == before {
			t.Errorf("%s led to no backpressure", words[0])
		}
	}
}

func TestReportsInATransactionCountAgainstTheBudget(t *testing.T) {
	h := newSmallHost(t)
	c := h.connect()
	c.sendWords("MULTI")
	c.sendWords("SET", "k", "v")
	for range 2000 {
		c.sendWords("INFO")
	}
	defer h.crowdOut()()
	reply := c.sendWords("EXEC")
	if reports := strings.Count(reply, "redis_version"); reports == 0 || reports > 1000 || !strings.Contains(reply, "OOM") {
		t.Errorf("got %d reports in %d bytes", reports, len(reply))
	}
}
