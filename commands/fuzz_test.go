package commands_test

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/replication/backend"
	"limitd/server/node"
)

// shipped runs commands, and returns what a follower gets of each group of them.
func shipped(t testing.TB, groups ...[]string) (all []feed.Changes) {
	h := newTestHost(t, node.Passwords{})
	c, follower := h.connect(), h.Store.Feed().Follow()
	for _, group := range groups {
		for _, line := range group {
			if reply := c.do(line); reply.IsError() {
				t.Fatalf("%s: %s", line, reply)
			}
			h.clock.Advance(time.Microsecond)
		}
		batches, _ := follower.Next(func() {})
		all = append(all, engine.AppendChanges(nil, batches[0], engine.AllShards))
		follower.Done(batches)
	}
	return all
}

func numbered(count int, format string) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf(format, i+1))
	}
	return lines
}

var everyAlgorithm = []string{
	"THROTTLE k 9 0.25", "LEAK k 9 1000/m", "SLIDE k 9 1m", "SLIDE k 9 1m BUCKETS 7", "WINDOW k 9 90s", "WINDOW k 9 month TZ Asia/Tokyo", "LIMIT k api",
}

// addChanges seeds a fuzzer with each kind of value, and with each kind of patch after a small value that it fits.
func addChanges(f *testing.F) {
	settings := []string{"POLICY SET api SLIDE 9 1h", "POLICY SET api FOR j USE api", "POLICY MODE api shadow", "CONFIG SET mode shadow", "SCRIPT LOAD return"}
	values := [][]string{settings, {"SET k text EX 100"}, {"SLIDE k 9 1m ID a"}, {"SET k v", "FLUSHDB"}}
	for _, limit := range everyAlgorithm {
		values = append(values, []string{settings[0], limit, limit + " COST 2", limit})
	}
	for _, lines := range values {
		f.Add([]byte(shipped(f, lines)[0]), []byte(nil), false)
	}
	long := strings.Repeat("x", 700)
	for format, edits := range map[string][]string{
		"ACQUIRE k 999 1m ID %d": {"ACQUIRE k 999 1h ID new", "RELEASE k 2", "SLIDE k 9 1m"},
		"HSET k %d " + long:      {"HSET k a b", "HDEL k 1", "EXPIRE k 100"},
		"ZADD k 1 %d" + long:     {"ZADD k 2 a", "ZREM k a", "ZREMRANGEBYRANK k 0 0"},
		"RPUSH k %d" + long:      {"LPUSH k a", "RPUSH k b", "LPOP k"},
	} {
		patch := shipped(f, numbered(600, format), edits)[1]
		for _, small := range [][]string{numbered(3, format), numbered(3, strings.Replace(format, long, "x", 1))} {
			base := shipped(f, small)[0]
			f.Add([]byte(base), []byte(patch), false)
			f.Add([]byte(base), []byte(patch), true)
		}
	}
}

// probes use a key in each way that its type allows.
var probes = map[string][]string{
	"string": {"GET k", "INCR k"},
	"hash":   {"HGETALL k", "HSET k a b", "HDEL k 1 2", "HINCRBY k n 1"},
	"zset":   {"ZRANGE k 0 -1 WITHSCORES", "ZADD k 1 a", "ZCOUNT k 0 5", "ZREM k 1x a", "ZREMRANGEBYSCORE k 0 1"},
	"list":   {"LRANGE k 0 -1", "LPUSH k a", "RPOP k", "LREM k 0 a", "LTRIM k 1 -1"},
	"limiter": func() []string {
		lines := []string{"INSPECT k", "SLIDE k 9 1m ID a", "THROTTLE k 5 7"}
		for _, limit := range everyAlgorithm {
			lines = append(lines, limit, limit+" COST 9", limit+" COST 300 FORCE", limit+" COST 301 REFUND")
		}
		return slices.Concat(lines, numbered(3, "ACQUIRE k 2 1m ID a%d"), numbered(3, "ACQUIRE k 9 1m ID b%d"), numbered(2, "RELEASE k %d"), numbered(2, "ACQUIRE k 2 1m ID c%d"))
	}(),
}

func mirror(into *testHost, changes feed.Changes) error {
	return into.Store.NewMirror().Apply(&engine.Delivery{Changes: bytes.Clone(changes), Shards: engine.AllShards})
}

// restore loads changes as a start does. A database has framed them, so those that Cut cannot take are left out.
func restore(into *testHost, changes feed.Changes) error {
	r := into.Store.NewRestorer(0)
	for _, c := range framed(changes) {
		if c.Op != feed.OpPut {
			c.Op = feed.OpPatch
		}
		if err := r.Add(&c); err != nil {
			return err
		}
	}
	return r.Finish()
}

func framed(changes feed.Changes) (all []feed.Change) {
	defer func() { _ = recover() }()
	for c := range changes[:len(changes):len(changes)].All() {
		all = append(all, *c)
	}
	return all
}

// Whatever a replica or a start has taken in, even before an error, no later call panics or hangs. And what those calls leave is
// taken in again.
func FuzzChanges(f *testing.F) {
	addChanges(f)
	f.Fuzz(func(t *testing.T, first, second []byte, fromDisk bool) {
		h := newTestHost(t, node.Passwords{})
		h.clock.Advance(time.Second)
		h.Store.Feed().Follow()
		if fromDisk {
			_ = restore(h, slices.Concat(first, second))
		} else if mirror(h, first) == nil {
			_ = mirror(h, second)
		}
		c := h.connect()
		for _, line := range []string{"POLICY LIST", "POLICY GET api", "LIMIT j api", "KEYS *", "PTTL k"} {
			c.do(line)
		}
		for _, wait := range []time.Duration{0, 59 * time.Second} {
			h.clock.Advance(wait)
			h.Store.Tend(func() {})
			for _, line := range probes[c.do("TYPE k").Text] {
				c.do(line)
			}
		}
		follower := h.Store.Feed().Follow()
		all := slices.Concat(slices.Collect(h.Store.Copy(engine.AllShards, 1<<30, func() {}))...)
		batches, _ := h.Store.AfterCopy(follower, engine.AllShards, func() {})
		if err := mirror(h, engine.AppendChanges(all, batches[0], engine.AllShards)); err != nil {
			t.Fatal(err)
		}
	})
}

// Each seed is sound, and is not with a byte less, or under another key.
func TestDamagedChangesAreRefused(t *testing.T) {
	for _, line := range []string{"THROTTLE k 9 1000/m", "SLIDE k 9 1m COST 2", "WINDOW k 9 1m", "ACQUIRE k 9 1m ID a", "HSET k a b", "ZADD k 1 a", "RPUSH k a"} {
		sound := shipped(t, []string{line})[0]
		// The change's length of its value is at 6, and a state's own at 8.
		short, moved := bytes.Clone(sound[:len(sound)-1]), bytes.Clone(sound)
		short[6]--
		if short[7] == byte(engine.Limiter) {
			short[8]--
		}
		moved[5] = 'j'
		for _, take := range []func(*testHost, feed.Changes) error{mirror, restore} {
			for i, changes := range []feed.Changes{sound, short, moved} {
				h := newTestHost(t, node.Passwords{})
				if err := take(h, changes); (err == nil) != (i == 0) || err != nil && h.connect().do("DBSIZE").Text != "0" {
					t.Errorf("%s, case %d: %v", line, i, err)
				}
			}
		}
	}
}

func expectOneReply(t *testing.T, replies []byte) {
	r := bufio.NewReader(bytes.NewReader(replies))
	if _, err := resptest.Read(r); err != nil || r.Buffered() > 0 {
		t.Fatalf("%v in %q", err, replies)
	}
}

// A request from another node gets one reply, and leaves nothing behind for the next.
func FuzzForwardedRequests(f *testing.F) {
	f.Add([]byte("\x00\x00\x02\x00*4\r\n$5\r\nSLIDE\r\n$1\r\nk\r\n$1\r\n9\r\n$2\r\n1m\r\n"))
	f.Add([]byte("\x0f\x01\x01\x01\x03\x01k12345678MULTI\r\nINCR k\r\nEXEC\r\n"))
	f.Add([]byte("\x10\x00\x02\x00GET k\r\n"))
	f.Add([]byte("\x00\x00\x02\x00MULTI\r\n*2\r\n$3\r\nGET"))
	f.Fuzz(func(t *testing.T, request []byte) {
		h := newTestHost(t, node.Passwords{})
		backend.DeliverMessage(h, request)
		execute := h.NewPeerExecutor()
		reply, _ := execute(request, nil)
		expectOneReply(t, reply)
		reply, _ = execute([]byte("\x00\x00\x02\x00ECHO next\r\n"), nil)
		if string(reply) != "$4\r\nnext\r\n" {
			t.Fatalf("the next request got %q", reply)
		}
	})
}

// No command panics on any arguments, or gives a broken reply.
func FuzzArguments(f *testing.F) {
	for _, lines := range probes {
		f.Add(strings.Join(lines[:min(len(lines), 7)], "\n"))
	}
	f.Add("SET k 1.5 PX 10 NX GET\nINCRBYFLOAT k 1e3\nINCREX n BYINT 2 UBOUND 9 EX 5 ENX\nGETEX k EXAT 99\nPEXPIRE n 5 GT")
	f.Add("ZADD z GT CH INCR 1 a\nZRANGE z (1 +inf BYSCORE LIMIT 0 1\nZRANGE z [a - BYLEX REV\nSCAN 0 MATCH [a-z]*\\? COUNT 5 TYPE zset")
	f.Add("HELLO 3 SETNAME a\nCONFIG SET maxmemory 10mb\nCLIENT LIST ID 1\nCOMMAND GETKEYS GET k\nSLOWLOG GET 1\nCL.THROTTLE k 1 2 3 4")
	f.Add("POLICY SET api SLIDE 1 1m\nPOLICY SET api FOR k USE api\nWATCH k\nMULTI\nLIMIT k api AND ACQUIRE j 1 1 ID a\nEXEC\nRENAME k j")
	f.Fuzz(func(t *testing.T, input string) {
		c := newTestHost(t, node.Passwords{}).connect()
		p := resp.Pipeline{Framer: new(resp.Framer), Limits: &resp.Authenticated, Input: []byte(input + "\n")}
		for args, _ := p.Next(); args != nil && !c.Closing(); args, _ = p.Next() {
			var own [][]byte
			for _, arg := range args {
				own = append(own, bytes.Clone(arg))
			}
			if len(c.send(own)) == 0 {
				t.Fatalf("%q got no reply", args)
			}
		}
	})
}
