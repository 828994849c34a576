package app_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"limitd/cmd/limitd/app"
	"limitd/commands"
	"limitd/internal/fakeclock"
	"limitd/internal/simnet"
)

// The matrix runs every command of the table, with each of its options, in each way that a client can send it, on each kind of
// node. A node must answer as a single server does, and leave the keys as that does, unless the manual says otherwise.
//
// A new command or option joins by itself, once samples has a value for each word of its syntax.

// A kind is a node to ask, in a deployment of its own.
type kind struct {
	name string
	// start returns the node to ask.
	start func(*world) *node
	// inCluster says that the keys are a cluster's, and onEdge that the node is an edge.
	inCluster, onEdge bool
}

// homeTag is the hash tag of the keys that share a slot. otherTags are on the other nodes of a cluster.
const homeTag = "{a}"

var otherTags = []string{"{b}", "{c}"}

var kinds = []kind{
	{name: "single", start: (*world).startSingle},
	{name: "owner", inCluster: true, start: func(w *world) *node { return clusterOwner(w, homeTag) }},
	{name: "forwarder", inCluster: true, start: func(w *world) *node { return clusterOwner(w, otherTags[0]) }},
	{name: "edge", onEdge: true, start: func(w *world) *node { return w.startEdge(w.startSingle()) }},
	{name: "edge of a cluster", inCluster: true, onEdge: true, start: func(w *world) *node { return w.startEdge(clusterOwner(w, otherTags[0])) }},
}

func clusterOwner(w *world, tag string) *node {
	w.startCluster(3)
	if owners := map[*node]bool{w.owner(homeTag): true, w.owner(otherTags[0]): true, w.owner(otherTags[1]): true}; len(owners) != 3 {
		w.t.Fatal("the hash tags must be on three nodes")
	}
	return w.owner(tag)
}

// A way is how a client sends a command. It returns the commands to write, in groups that each wait for one reply.
type way struct {
	name   string
	atomic bool
	wrap   func(call []string, keys []string) [][][]string
}

// limitOnHome is another command on the call's shard, which a command that takes its locks wrongly would deadlock with.
func limitOnHome(keys []string) []string { return []string{"THROTTLE", keys[0] + ":other", "9", "1/h"} }

var ways = []way{
	{name: "alone", wrap: func(call, _ []string) [][][]string { return [][][]string{{call}, {call}} }},
	{name: "pipelined", wrap: func(call, keys []string) [][][]string {
		return [][][]string{{limitOnHome(keys), call, {"TYPE", keys[0]}, limitOnHome(keys), call}}
	}},
	{name: "in MULTI", atomic: true, wrap: func(call, keys []string) [][][]string {
		return [][][]string{{{"MULTI"}, limitOnHome(keys), call, call, {"EXEC"}}}
	}},
	{name: "in a script", atomic: true, wrap: func(call, keys []string) [][][]string {
		const twice = "local first = redis.call(unpack(ARGV)) return {first, redis.call(unpack(ARGV))}"
		return [][][]string{{append([]string{"EVAL", twice, "1", keys[0]}, call...)}}
	}},
	{name: "over HTTP"},
}

// A cell is one case in one way.
type cell struct {
	testCase
	way *way
}

// result is what came of a cell.
type result struct {
	// replies is all that the client got, and keys how the keys were left.
	replies, keys string
}

func (o result) failed() bool { return strings.Contains(o.replies, "(error)") }

// A difference is one that the manual states between a single server and another kind of node.
type difference struct {
	applies func(kind, cell) bool
	// reply is a text that the replies must have. If it is empty, they are the node's own: any but an error will do.
	reply string
}

func named(c cell, titles ...string) bool {
	return slices.ContainsFunc(titles, func(title string) bool { return strings.HasPrefix(c.command.Title()+" ", title+" ") })
}

func inTransaction(c cell) bool { return c.way.name == "in MULTI" }

// refusedAnywhere says that a single server refuses the cell too, before the kind of node matters.
func refusedAnywhere(c cell) bool {
	return inTransaction(c) && c.command.Locks == commands.Unlocked || c.way.atomic && !inTransaction(c) && c.command.Has(commands.NoScript)
}

// differences follows the tables in docs/cluster.md and docs/edge.md. The first that applies counts.
var differences = []difference{
	{func(k kind, c cell) bool {
		return inTransaction(c) && (named(c, "SELECT", "CLIENT", "HELLO", "AUTH") && c.command.Name != "help" || k.inCluster && named(c, "SCRIPT LOAD", "SCRIPT FLUSH"))
	}, "EXECABORT"},
	{func(k kind, c cell) bool {
		return k.inCluster && c.spread && !named(c, "WATCH", "POLICY", "CLUSTER") && (c.way.atomic || named(c, "MSET", "RENAME", "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO"))
	}, "CROSSSLOT"},
	{func(k kind, c cell) bool {
		return k.inCluster && k.onEdge && named(c, "SCAN", "KEYS", "DBSIZE", "FLUSHDB", "FLUSHALL") && c.way.name != "in a script"
	}, "(error)"},
	{func(k kind, c cell) bool {
		return k.onEdge && named(c, "WAIT", "REPLICAOF", "REPLSYNC", "EDGESYNC", "SAVE", "BGSAVE", "BACKUP")
	}, "not allowed on an edge"},
	{func(k kind, c cell) bool { return named(c, "WAIT", "REPLICAOF", "REPLSYNC") }, "not allowed in cluster mode"},
	{func(k kind, c cell) bool { return k.inCluster && named(c, "CONFIG SET") && len(c.words) > 4 }, "set each by itself"},
	{func(k kind, c cell) bool { return k.inCluster && !k.onEdge && named(c, "CLUSTER FORGET") }, "no node has the id"},
	{func(k kind, c cell) bool {
		return k.inCluster && (!k.onEdge || c.way.atomic) && named(c, "CLUSTER", "READONLY", "READWRITE")
	}, ""},
	{func(k kind, c cell) bool {
		return k.inCluster && named(c, "SCAN", "KEYS", "DBSIZE", "FLUSHDB", "FLUSHALL")
	}, ""},
	{func(_ kind, c cell) bool {
		return named(c, "INFO", "HELLO", "CLIENT ID", "CLIENT INFO", "CLIENT LIST", "CLIENT KILL", "TOPDENIED", "SLOWLOG", "LASTSAVE", "BACKUP", "EDGESYNC", "SHUTDOWN")
	}, ""},
}

// check returns what is wrong with a result, or nothing.
func check(k kind, c cell, got, single result) string {
	i := slices.IndexFunc(differences, func(d difference) bool { return d.applies(k, c) })
	switch {
	case i < 0 || refusedAnywhere(c):
		if got != single {
			return "differs"
		}
	case differences[i].reply != "":
		// A call that is wrong anywhere may be refused for that first.
		if !strings.Contains(got.replies, differences[i].reply) && (got != single || !single.failed()) {
			return "lacks " + differences[i].reply
		}
	case got.failed() && !single.failed(), got.failed() && named(c, "CLUSTER", "READONLY", "READWRITE"):
		return "fails"
	}
	return ""
}

// neverSucceeds has the commands that a single server rightly refuses in every case.
var neverSucceeds = []string{"EXEC", "DISCARD", "CLIENT CACHING", "SCRIPT KILL", "POLICY RELOAD", "CLUSTER", "READONLY", "READWRITE"}

func TestMatrix(t *testing.T) {
	var cells []cell
	for _, c := range allCases(t) {
		for i := range ways {
			if ways[i].wrap != nil || asJSON(c.command, c.words) != nil {
				cells = append(cells, cell{c, &ways[i]})
			}
		}
	}
	t.Logf("%d cells on each of %d kinds of node", len(cells), len(kinds))
	single := runCells(t, kinds[0], cells)
	succeeded := map[*commands.Command]bool{}
	for i, c := range cells {
		ran := c.way.name == "alone" && !strings.HasPrefix(single[i].replies, "(error)")
		succeeded[c.command] = succeeded[c.command] || ran || named(c, neverSucceeds...)
	}
	for command, ok := range succeeded {
		if !ok {
			t.Errorf("%s fails in every case, so its samples are wrong", command.Title())
		}
	}
	for _, k := range kinds[1:] {
		t.Run(k.name, func(t *testing.T) {
			for i, got := range runCells(t, k, cells) {
				if fault := check(k, cells[i], got, single[i]); fault != "" {
					t.Errorf("%s, %s: %s\n   got: %.400q\nsingle: %.400q", cells[i].testCase, cells[i].way.name, fault, got, single[i])
				}
			}
		})
	}
}

// runCells runs the cells in turn on a new deployment. Its stores' clocks stand still, so that replies can be compared.
func runCells(t *testing.T, k kind, cells []cell) (results []result) {
	simnet.Simulate(t, func(t *testing.T) {
		w := newWorld(t, simnet.NewNetwork(0, 0))
		w.configure = func(_ *node, config *app.Config) { config.Engine.Clock = fakeclock.New(fakeclock.Start) }
		r := &runner{world: w, node: k.start(w), http: w.httpClient()}
		r.admin = w.connect(r.node)
		r.resetSettings()
		for i, c := range cells {
			results = append(results, r.run(c, i))
		}
	})
	return results
}

// runner runs cells on one node.
type runner struct {
	*world
	node  *node
	admin *client
	http  *http.Client
}

func (r *runner) resetSettings() {
	for _, line := range []string{
		"CONFIG SET mode enforce", "POLICY SET pro SLIDE 9 1m", "POLICY SET api THROTTLE 5 5/m AND WINDOW 7 1h", "POLICY MODE api enforce", "SCRIPT LOAD " + script,
	} {
		if reply := r.admin.must(strings.Fields(line)...); reply.IsError() {
			r.t.Fatalf("%s: %s", line, reply)
		}
	}
}

func (r *runner) run(c cell, number int) (o result) {
	call, keys := c.withKeys(number)
	if fixture := fixtures[c.command.Family.Group]; fixture != "" {
		for _, key := range keys {
			r.admin.must(strings.Fields(strings.Replace(fixture, "KEY", key, 1))...)
		}
	}
	// A call that gives units back needs a charge before it.
	if i := slices.Index(call, "REFUND"); i >= 0 {
		r.admin.must(slices.Delete(slices.Clone(call), i, i+1)...)
	}
	if c.way.wrap == nil {
		o.replies = r.post(asJSON(c.command, call)) + r.post(asJSON(c.command, call))
	} else {
		o.replies = r.converse(c.way.wrap(call, keys))
	}
	r.recover(c)
	for _, key := range keys {
		o.keys += r.describe(key)
	}
	r.admin.must(append([]string{"DEL", keys[0] + ":other"}, keys...)...)
	return o
}

// withKeys returns the call with keys of its own, and those keys. There is one even if the call names none.
func (c testCase) withKeys(number int) (call, keys []string) {
	call = slices.Clone(c.words)
	for i, word := range call {
		if word == "KEY" {
			tag := homeTag
			if c.spread && len(keys) > 0 {
				tag = otherTags[len(keys)%len(otherTags)]
			}
			call[i] = fmt.Sprint(tag, number, ":", len(keys))
			keys = append(keys, call[i])
		}
	}
	if keys == nil {
		keys = append(keys, fmt.Sprint(homeTag, number))
	}
	return call, keys
}

// converse sends the groups on a new connection, and returns all replies up to its end.
func (r *runner) converse(groups [][][]string) string {
	c := r.connect(r.node)
	defer c.hangUp()
	var replies []string
	read := func() bool {
		reply, err := c.receive()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			r.t.Fatalf("%q hangs on %s", groups, r.node)
		}
		if err == nil {
			replies = append(replies, reply.String())
		}
		return err == nil
	}
	for _, group := range groups {
		if c.send(group...) != nil || !read() {
			return strings.Join(replies, "; ")
		}
	}
	for open := c.send([]string{"QUIT"}) == nil; open; {
		open = read()
	}
	return strings.Join(replies, "; ")
}

func (r *runner) post(body map[string]any) string {
	text, _ := json.Marshal(body) // it has only strings, numbers and booleans
	response, err := r.http.Post(r.node.url("/v1/check"), "application/json", bytes.NewReader(text))
	if err != nil {
		r.t.Fatalf("%s on %s: %v", text, r.node, err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	response.Header.Del("Date")
	return fmt.Sprint(response.Status, response.Header, string(reply), err)
}

// recover takes back what a command may have done to the node as a whole.
func (r *runner) recover(c cell) {
	switch {
	case named(c, "SHUTDOWN") && !c.way.atomic:
		r.node.stop()
		r.node.start()
		r.admin.hangUp()
		r.await(r.node, "none", "TYPE", "nothing")
		r.awaitRest()
	case named(c, "CLIENT KILL"):
		r.admin.hangUp()
	case named(c, "REPLICAOF"):
		r.admin.hangUp()
		r.admin.must("REPLICAOF", "NO", "ONE")
	case named(c, "POLICY", "CONFIG SET", "SCRIPT"):
		r.resetSettings()
	}
}

// awaitRest returns once a cluster's slots have stopped moving.
func (r *runner) awaitRest() {
	if r.node.storage != nil {
		r.await(r.node, healthy, "CLUSTER", "HEALTH")
	}
}

func (r *runner) describe(key string) string {
	kind := r.admin.must("TYPE", key).Text
	read := map[string]string{"limiter": "INSPECT KEY", "hash": "HGETALL KEY", "zset": "ZRANGE KEY 0 -1 WITHSCORES", "list": "LRANGE KEY 0 -1"}[kind]
	value := r.admin.must(strings.Fields(strings.Replace(cmp.Or(read, "GET KEY"), "KEY", key, 1))...)
	return fmt.Sprint(value, " ", r.admin.must("PTTL", key), "; ")
}
