package commands_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/fakeclock"
	"limitd/internal/resp"
	"limitd/server/node"
)

// contents returns all that the keys hold.
func (c *testClient) contents(keys ...string) string {
	var text strings.Builder
	for _, key := range keys {
		for _, read := range []string{"GET %s", "HLEN %s", "HMGET %s a n7 new", "ZRANGE %s 0 -1 WITHSCORES", "LRANGE %s 0 -1", "INSPECT %s", "PTTL %s"} {
			fmt.Fprintln(&text, key, c.do(fmt.Sprintf(read, key)))
		}
	}
	return text.String()
}

// A script that needs a shard which has seen a later time has to start again. That must leave no trace of its first run.
func TestAScriptThatStartsAgainWritesOnce(t *testing.T) {
	var keys []string
	for _, kind := range []string{"s", "h", "z", "l"} {
		keys = append(keys, kind+"1", kind+"2", "big"+kind)
	}
	const script = `
		local at = 1
		while at <= #ARGV do
			local n = tonumber(ARGV[at])
			redis.pcall(unpack(ARGV, at + 1, at + n))
			at = at + n + 1
		end
		return 1`
	g := generator{Rand: rand.New(rand.NewPCG(1, 1))}
	hosts := []*testHost{newTestHost(t, node.Passwords{}), newTestHost(t, node.Passwords{})}
	plain, disturbed := hosts[0].connect(), hosts[1].connect()
	for range 150 {
		args := append([]string{"EVAL", script, fmt.Sprint(len(keys))}, keys...)
		for i := range 22 {
			command := g.command()
			switch i {
			case 0:
				command = g.fill()
			case 20:
				command = []string{"THROTTLE", "s2", "100", "1", "ID", g.small(0, 1000)}
			case 21:
				command = []string{"INCR", "undeclared"}
			}
			if name := strings.ToUpper(command[0]); name != "SELECT" && name != "FLUSHDB" && name != "SCAN" && name != "KEYS" && name != "DBSIZE" {
				args = append(append(args, fmt.Sprint(len(command))), command...)
			}
		}
		late := engine.NewKey([]byte("undeclared"))
		var tx engine.Tx
		at := hosts[1].Store.Now()
		at.Mono++
		at.Wall++
		hosts[1].Store.Begin(&tx, late.Shards(), at)
		tx.End()
		hosts[0].clock.Advance(time.Microsecond)
		for _, c := range []*testClient{plain, disturbed} {
			var copied [][]byte
			for _, arg := range args {
				copied = append(copied, []byte(arg))
			}
			if reply := c.send(copied)[0]; reply.String() != "1" {
				t.Fatal(reply)
			}
		}
		hosts[1].clock.Advance(time.Microsecond)
		if got, want := disturbed.contents(append(keys, "undeclared")...), plain.contents(append(keys, "undeclared")...); got != want {
			t.Fatalf("got:\n%.3000s\nwant:\n%.3000s", got, want)
		}
	}
	disturbed.expect("INFO limits", plain.do("INFO limits").String())
}

// What a script removes is saved in case it has to start again. A copy of a collection that fills the memory would not fit.
func TestAScriptSavesLittleOfWhatItRemoves(t *testing.T) {
	const entries, size = 64, 1 << 20
	for _, kind := range []struct{ add, remove, count, left string }{
		{"RPUSH k", "redis.call('LTRIM', 'k', 1, 2)", "LLEN", "2"},
		{"RPUSH k", "redis.call('LREM', 'k', 0, redis.call('LINDEX', 'k', 0))", "LLEN", "0"},
		{"ZADD k %d", "redis.call('ZREMRANGEBYSCORE', 'k', 3, '+inf')", "ZCARD", "3"},
		{"HSET k %d", "for i = 4, 63 do redis.call('HDEL', 'k', i) end", "HLEN", "4"},
	} {
		c := newTestHost(t, node.Passwords{}).connect()
		for i := range entries {
			text := make([]byte, size)
			if kind.count == "ZCARD" {
				text[0] = byte(i)
			}
			c.send(append(splitLine(t, strings.ReplaceAll(kind.add, "%d", fmt.Sprint(i))), text))
		}
		c.expect(kind.count+" k", fmt.Sprint(entries))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.expect(fmt.Sprintf(`EVAL "redis.call('INCR', 'runs') %s return redis.call('%s', 'k')" 2 k runs`, kind.remove, kind.count), kind.left)
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > entries*size*3/4 {
			t.Errorf("%s allocates %d bytes", kind.remove, after.TotalAlloc-before.TotalAlloc)
		}
		c.expect("GET runs", `"1"`)
	}
}

// Scripts and transactions move units between accounts in different shards. The scripts declare only one of them.
func TestRacingScriptsAndTransactionsAreAtomic(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	var wg sync.WaitGroup
	for worker := range uint64(6) {
		c, random := h.connect(), rand.New(rand.NewPCG(worker, 1))
		wg.Go(func() {
			for range 1000 {
				from, to := random.IntN(4), random.IntN(4)
				h.clock.Advance(time.Microsecond)
				switch worker % 3 {
				case 0:
					c.do(fmt.Sprintf(`EVAL "redis.call('INCR', 'calls') redis.call('DECR', KEYS[1]) redis.call('INCR', ARGV[1])" 1 a%d a%d`, from, to))
				case 1:
					for _, line := range []string{"MULTI", fmt.Sprint("DECR a", from), fmt.Sprint("INCR a", to), "INCR calls", "EXEC"} {
						c.do(line)
					}
				default:
					c.expect(`EVAL "local sum = 0 for i = 0, 3 do sum = sum + (redis.call('GET', 'a' .. i) or 0) end return sum" 0`, "0")
				}
			}
		})
	}
	wg.Wait()
	h.connect().expect("GET calls", `"4000"`)
}

func TestScriptsOnOtherKeysRunMeanwhile(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	busy, other := h.connect(), h.connect()
	var wg sync.WaitGroup
	wg.Go(func() {
		busy.expect(`EVAL "while true do redis.call('GET', KEYS[1]) end" 1 a`, "(error) ERR Script killed...")
	})
	for busy.Script.Phase.Load() == 0 {
		runtime.Gosched()
	}
	other.expect(`EVAL "return redis.call('INCR', KEYS[1])" 1 b`, "1")
	other.expect("SCRIPT KILL", "OK")
	wg.Wait()
	other.expect("SCRIPT KILL", "(error) NOTBUSY...")
}

func TestFullMemoryNeverLeavesHalfOfAScriptOrTransaction(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	c := h.connect()
	c.expect("CONFIG SET maxmemory 2mb", "OK")
	c.expect("SET old 0", "OK")
	for i := 0; c.do(fmt.Sprint("SET flood", i, " 1")).Kind != '-'; i++ {
	}
	c.expect("HSET new a 1", "(error) OOM...")
	c.expect("INCR old", "1")
	c.expect(`EVAL "redis.call('SET', 'new', 1) redis.call('INCR', 'old')" 0`, "(error) OOM...")
	for _, line := range []string{"MULTI", `EVAL "return redis.call('INCR', 'new')" 0`, "INCR old"} {
		c.do(line)
	}
	c.expect("EXEC", "(error) OOM...")
	for _, line := range []string{"CONFIG SET mode off", "MULTI", "THROTTLE new 1 1"} {
		c.do(line)
	}
	c.expect("EXEC", "[[1 1 1 0 0]]")
	c.expect("CONFIG SET mode enforce", "OK")
	c.expect(`EVAL "redis.call('INCR', 'old') return redis.call('THROTTLE', 'new', 1, 1)" 0`, "[1 1 0 0 1000]")
	c.expect("GET old", `"2"`)

	// Keys without an expiry are never evicted.
	c.expect("CONFIG SET when-full evict", "OK")
	for i := 0; c.do(fmt.Sprint("SET more", i, " 1")).Kind != '-'; i++ {
	}
	if stats := h.Store.Stats(); stats.Evicted > 1 || h.Store.UsedMemory() > 2<<20+8<<10 {
		t.Fatalf("evicted %d keys, and holds %d bytes", stats.Evicted, h.Store.UsedMemory())
	}
}

func TestLargeCollectionsCountAgainstTheCap(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	c := h.connect()
	c.expect("CONFIG SET maxmemory 2mb", "OK")
	for _, add := range []string{"HSET k %d v", "ZADD k 1 %d", "RPUSH k %d"} {
		for i := 0; c.do(fmt.Sprintf(add, i)).Kind != '-'; i++ {
			if i > 100_000 {
				t.Fatalf("%s is never refused", add)
			}
		}
		c.expect("EXPIRE k 1", "1")
		h.clock.Advance(2 * time.Second)
		h.Store.Tend(func() {})
		if h.Store.UsedMemory() != 0 {
			t.Fatalf("%s leaves %d bytes", add, h.Store.UsedMemory())
		}
	}
}

func TestBoundsOnATransactionAndASubscriber(t *testing.T) {
	h := newTestHost(t, node.Passwords{})
	c, listener := h.connect(), h.connect()
	large := func(words ...string) string {
		var args [][]byte
		for _, word := range words {
			args = append(args, []byte(word))
		}
		return c.send(append(args, make([]byte, 7<<20)))[0].String()
	}
	c.expect("MULTI", "OK")
	for i := range 5 {
		if reply := large("SET", "k"); (reply == "QUEUED") != (i < 4) {
			t.Fatalf("command %d: %s", i, reply)
		}
	}
	c.expect("EXEC", "(error) EXECABORT...")
	if h.Store.Budget().Total() != 0 {
		t.Fatalf("%d bytes stay reserved", h.Store.Budget().Total())
	}

	listener.expect("SUBSCRIBE news", `["subscribe" "news" 1]`)
	for i := range 10 {
		large("PUBLISH", "news")
		if listener.killed != (i == 9) {
			t.Fatalf("after message %d the subscriber is killed: %v", i, listener.killed)
		}
		if i < 5 {
			listener.TakeMessages(new(resp.Writer))
			listener.MessagesSent()
		}
	}
}

// tickingClock moves a millisecond at each reading.
type tickingClock struct{ *fakeclock.Clock }

func (c tickingClock) Read() (mono, wall limiter.Micros) {
	c.Advance(time.Millisecond)
	return c.Clock.Read()
}

func TestTimeGoesOnAfterAScriptInAPipeline(t *testing.T) {
	store := engine.New(engine.Config{Clock: tickingClock{fakeclock.New(fakeclock.Start)}, MaxMemory: 1 << 30})
	defer store.Close()
	c := (&testHost{Host: commandstest.NewHost(&node.Node{Store: store}, commands.Config{}), t: t}).connect()
	// Only a command that takes longer than briefCommand counts, which this one does on any machine.
	const long = `EVAL "for i = 1, 100000 do end" 0`
	for _, line := range []string{"TIME", long, "TIME", "MULTI", "EVAL return 0", "EXEC"} {
		c.batch.Add(splitLine(t, line))
	}
	if r := c.send(splitLine(t, "TIME")); r[0].String() == r[2].String() || r[2].String() == r[6].String() {
		t.Fatal(r)
	}
}
