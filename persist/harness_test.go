package persist_test

import (
	"bufio"
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/internal/fakeclock"
	"limitd/internal/resp"
	"limitd/internal/resptest"
	"limitd/persist"
	servernode "limitd/server/node"
)

const dataDir = "/data"

// node is a server without sockets.
type node struct {
	*persist.Dir
	*client
	host *commands.Host
	log  *bytes.Buffer
	stop func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryStart(t testing.TB, fs vfs.FS, path string, clock *fakeclock.Clock, maxMemory int64) (*node, error) {
	logged := new(bytes.Buffer)
	log := slog.New(slog.NewTextHandler(logged, nil))
	dir, err := persist.Open(persist.Config{Path: path, FS: fs, Clock: clock, Interval: time.Second, Log: log})
	if err != nil {
		return nil, err
	}
	store := engine.New(engine.Config{Clock: dir.Clock, MaxMemory: maxMemory})
	n := &node{Dir: dir, log: logged, host: commandstest.NewHost(&servernode.Node{Store: store, Snapshots: dir, Log: log}, commands.Config{})}
	n.stop = func() {
		n.stop = func() {}
		dir.Close()
		store.Close()
	}
	t.Cleanup(func() { n.stop() })
	if err := dir.Load(t.Context(), store); err != nil {
		n.stop()
		return nil, err
	}
	n.client = n.connect(t)
	return n, nil
}

func start(t testing.TB, fs vfs.FS, clock *fakeclock.Clock) *node {
	t.Helper()
	n, err := tryStart(t, fs, dataDir, clock, 1<<30)
	must(t, err)
	return n
}

// afterPowerLoss returns what is left of fs when none, half or all of what was not synced survives.
func afterPowerLoss(fs *vfs.MemFS, seed uint64) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: int(seed % 3 * 50), RNG: newRandom(seed)})
}

type client struct {
	t       testing.TB
	session *commands.Session
	batch   commands.Batch
}

func (n *node) connect(t testing.TB) *client {
	session, err := n.host.Open(commands.Peer{})
	must(t, err)
	return &client{t: t, session: session}
}

func (c *client) do(format string, values ...any) resptest.Reply {
	line := fmt.Appendf(nil, format+"\n", values...)
	args, _, err := new(resp.Framer).Next(line, &resp.Authenticated, nil)
	must(c.t, err)
	c.batch.Add(args)
	c.session.Run(&c.batch)
	c.session.Commit(&c.batch)
	reply, err := resptest.Read(bufio.NewReaderSize(bytes.NewReader(c.batch.Out.Buf), 64))
	must(c.t, err)
	c.batch.Out.Buf = c.batch.Out.Buf[:0]
	return reply
}

func (c *client) expect(command, start string) {
	c.t.Helper()
	if got := c.do("%s", command).String(); !strings.HasPrefix(got, start) {
		c.t.Fatalf("%s: got %s, want %s", command, got, start)
	}
}

// describe returns all that clients can see of the keys, the policies and the mode.
func (c *client) describe() string {
	lines := []string{c.do("CONFIG GET mode").String()}
	for _, name := range c.do("POLICY LIST").Items {
		lines = append(lines, c.do("POLICY GET %s", name.Text).String())
	}
	for db := engine.Databases - 1; db >= 0; db-- {
		c.do("SELECT %d", db)
		for _, key := range c.do("KEYS *").Items {
			kind := c.do("TYPE %s", key).Text
			read := map[string]string{
				"limiter": "INSPECT %s", "string": "MGET %s", "hash": "HKEYS %s", "zset": "ZRANGE %s 0 -1", "list": "LRANGE %s 0 -1",
			}
			for i, item := range c.do(read[kind], key).Items {
				var detail any = i
				switch kind {
				case "limiter":
					detail = ""
				case "hash":
					detail = c.do("HGET %s %s", key, item)
				case "zset":
					detail = c.do("ZSCORE %s %s", key, item)
				}
				lines = append(lines, fmt.Sprint(db, " ", key, " ", c.do("PTTL %s", key), " ", strings.Replace(item.String(), strings.Repeat("0", 190), "...", 1), " ", detail))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n") + "\n"
}

func expectSame(t testing.TB, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.SplitAfter(got, "\n"), strings.SplitAfter(want, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d of %d:\n got: %.500s\nwant: %.500s", i+1, len(wantLines), gotLines[i], wantLines[i])
		}
	}
}
