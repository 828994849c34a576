package node

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"limitd/engine"
	"limitd/engine/decide"
)

// maxUnsupportedNames bounds the names that are told apart, since clients choose them.
const maxUnsupportedNames = 256

// errorCodes are those of limitd's own errors, the first of which stands for any other. A script can start its error with any
// bytes, such as a key, and codes become labels of the metrics, which need no password.
var errorCodes = []string{
	"ERR", "OOM", "WRONGTYPE", "NOSCRIPT", "NOAUTH", "WRONGPASS", "NOPERM", "NOPROTO", "LOADING", "READONLY", "MISCONF",
	"EXECABORT", "NOTBUSY", "UNKILLABLE", "CLUSTERDOWN", "CROSSSLOT", "UNCERTAIN", "UPSTREAMDOWN",
}

type errorCounts struct {
	mu          sync.Mutex
	byCode      map[string]uint64
	unsupported uint64
	logged      map[string]bool
}

// CountError counts an error reply under its code, the first word.
func (n *Node) CountError(reply string) {
	word, _, _ := strings.Cut(reply, " ")
	code := errorCodes[max(0, slices.Index(errorCodes, word))]
	e := &n.errors
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byCode == nil {
		e.byCode = map[string]uint64{}
	}
	e.byCode[code]++
}

// CountUnsupported makes a missing command visible to the operator, because some client libraries hide the error and allow
// the request.
func (n *Node) CountUnsupported(command, client string) {
	e := &n.errors
	e.mu.Lock()
	if e.logged == nil {
		e.logged = map[string]bool{}
	}
	first := !e.logged[command] && len(e.logged) < maxUnsupportedNames
	e.unsupported++
	if first {
		e.logged[command] = true
	}
	e.mu.Unlock()
	if first {
		n.Log.Warn("a client sent a command that limitd does not have", "command", command, "client", client)
	}
}

// Errors returns the counts of error replies by their code, and that of the commands which limitd does not have.
func (n *Node) Errors() (byCode map[string]uint64, unsupported uint64) {
	n.errors.mu.Lock()
	defer n.errors.mu.Unlock()
	return maps.Clone(n.errors.byCode), n.errors.unsupported
}

// Clients counts connections and commands since the start.
type Clients struct {
	// Max is the limit on Open.
	Open, Max, Accepted, Refused atomic.Int64
	// commands is spread over cache lines, so that busy connections seldom share one.
	commands [32]struct {
		atomic.Uint64
		_ [56]byte
	}
}

// CountCommands adds commands of the connection with that id.
func (c *Clients) CountCommands(id int64, count uint64) {
	c.commands[uint64(id)%uint64(len(c.commands))].Add(count)
}

// Commands returns the number of commands that have run.
func (c *Clients) Commands() (sum uint64) {
	for i := range c.commands {
		sum += c.commands[i].Load()
	}
	return sum
}

// Decisions returns the counts of decisions so far. The caller must hold no shard.
func (n *Node) Decisions() decide.Counts { return n.withAllShards(n.Decider.Counts) }

// MostDenied returns the keys that were denied lately, the most denied first. The caller must hold no shard.
func (n *Node) MostDenied() []decide.DeniedKey { return n.withAllShards(n.Decider.MostDenied) }

func (n *Node) withAllShards[T any](read func(*engine.Tx) T) T {
	var tx engine.Tx
	n.Store.Begin(&tx, engine.AllShards, n.Store.Now())
	defer tx.End()
	return read(&tx)
}
