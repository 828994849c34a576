package commands_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/server/node"
)

var (
	redisAddr = flag.String("redis", "", "compare with the Redis 8.8 at this `address`, which is flushed, and not with its recorded replies")
	sequences = flag.Uint64("sequences", 4, "how many sequences to send to -redis")
	record    = flag.Bool("record", false, "keep the replies of -redis in testdata")
)

const recording = "testdata/redis.gob.gz"

// exchange is a command with Redis's reply, as comparable gives it.
type exchange struct {
	Args  []string
	Reply string
}

// comparer follows a connection's transaction, to know which command each reply belongs to.
type comparer struct{ queued [][]string }

func (c *comparer) comparable(args []string, reply resptest.Reply) string {
	switch name := strings.ToUpper(args[0]); {
	case reply.Kind == '+' && reply.Text == "QUEUED":
		c.queued = append(c.queued, args)
	case name == "MULTI" && reply.Kind == '+':
		c.queued = nil
	case name == "EXEC" && len(reply.Items) == len(c.queued):
		for i := range reply.Items {
			blur(c.queued[i], &reply.Items[i])
		}
	default:
		blur(args, &reply)
	}
	return reply.String()
}

// blur removes what depends on the time, and the order of what has none.
func blur(args []string, reply *resptest.Reply) {
	sorted := func(items []resptest.Reply, size int) []resptest.Reply {
		groups := slices.Collect(slices.Chunk(items, size))
		slices.SortFunc(groups, func(a, b []resptest.Reply) int { return strings.Compare(a[0].Text, b[0].Text) })
		return append([]resptest.Reply{}, slices.Concat(groups...)...)
	}
	name := strings.ToUpper(args[0])
	n, _ := strconv.ParseFloat(reply.Text, 64)
	if name[0] == 'P' {
		n /= 1000
	}
	switch big := len(args) > 1 && strings.HasPrefix(args[1], "big"); {
	case reply.Kind == '-':
	case name == "KEYS", big && (name == "HKEYS" || name == "HVALS"):
		reply.Items = sorted(reply.Items, 1)
	case big && name == "HGETALL":
		reply.Items = sorted(reply.Items, 2)
	case name == "SCAN":
		reply.Items[1].Items = sorted(reply.Items[1].Items, 1)
	case strings.HasSuffix(name, "TTL") && n > farFuture/2, strings.HasSuffix(name, "EXPIRETIME") && n > 0 && n < farFuture:
		reply.Text = "some time"
	case strings.HasSuffix(name, "TTL") && n > 0:
		reply.Text = fmt.Sprintf("about %.0f000 s", n/1000)
	}
}

// askRedis sends one random sequence. Every other one is in RESP3.
func askRedis(t *testing.T, seed uint64) (exchanges []exchange) {
	conn, err := net.Dial("tcp", *redisAddr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	g, replies := generator{Rand: rand.New(rand.NewPCG(seed, 1))}, bufio.NewReader(conn)
	commands := [][]string{{"HELLO", fmt.Sprint(2 + seed%2)}, {"FLUSHALL"}}
	for range 5000 {
		commands = append(commands, g.command())
	}
	var c comparer
	for _, args := range commands {
		var frame resp.Writer
		frame.Strings(args...)
		if _, err := conn.Write(frame.Buf); err != nil {
			t.Fatal(err)
		}
		reply, err := resptest.Read(replies)
		if err != nil {
			t.Fatalf("%q: %v", args, err)
		}
		exchanges = append(exchanges, exchange{args, c.comparable(args, reply)})
	}
	return exchanges
}

func recorded(t *testing.T) (all [][]exchange) {
	packed, err := os.ReadFile(recording)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = gob.NewDecoder(reader).Decode(&all)
	}
	if err != nil || len(all) == 0 {
		t.Fatal("no recording:", err)
	}
	return all
}

func keepRecording(t *testing.T, all [][]exchange) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if gob.NewEncoder(writer).Encode(all) != nil || writer.Close() != nil || os.WriteFile(recording, packed.Bytes(), 0o644) != nil {
		t.Fatal("cannot write", recording)
	}
}

func TestRepliesEqualThoseOfRedis(t *testing.T) {
	var all [][]exchange
	if *redisAddr == "" {
		all = recorded(t)
	} else {
		for seed := range *sequences {
			all = append(all, askRedis(t, seed))
		}
	}
	if *record {
		keepRecording(t, all)
	}
	for seed, exchanges := range all {
		var c comparer
		client := newTestHost(t, node.Passwords{}).connect()
		for i, e := range exchanges {
			var args [][]byte
			for _, arg := range e.Args {
				args = append(args, []byte(arg))
			}
			// The first reply, to HELLO, has the connection's id.
			if got := c.comparable(e.Args, client.send(args)[0]); got != e.Reply && i > 0 {
				t.Errorf("sequence %d, command %d: %.300s\n got: %.300s\nwant: %.300s\nqueued: %.600s", seed, i, fmt.Sprintf("%q", e.Args), got, e.Reply, fmt.Sprintf("%q", c.queued))
				break
			}
		}
	}
}
