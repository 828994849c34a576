package commands

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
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
func (h *Host) CountError(reply string) {
	word, _, _ := strings.Cut(reply, " ")
	code := errorCodes[max(0, slices.Index(errorCodes, word))]
	e := &h.errors
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byCode == nil {
		e.byCode = map[string]uint64{}
	}
	e.byCode[code]++
}

// noteUnsupported makes a missing command visible to the operator, because some client
// libraries hide the error and allow the request.
func (h *Host) noteUnsupported(err error, addr string) {
	missing, ok := errors.AsType[*unsupportedError](err)
	// Clients try this on every connection, and do without.
	if !ok || missing.name == "CLIENT MAINT_NOTIFICATIONS" {
		return
	}
	e := &h.errors
	e.mu.Lock()
	if e.logged == nil {
		e.logged = map[string]bool{}
	}
	first := !e.logged[missing.name] && len(e.logged) < maxUnsupportedNames
	e.unsupported++
	if first {
		e.logged[missing.name] = true
	}
	e.mu.Unlock()
	if first {
		h.Log.Warn("a client sent a command that limitd does not have", "command", missing.name, "client", addr)
	}
}

// Stats is the counts of clients and commands since the start.
type Stats struct {
	Clients, MaxClients int64
	Accepted, Refused   int64
	Commands            uint64
	// Errors counts error replies by their code.
	Errors      map[string]uint64
	Unsupported uint64
}

// Stats adds up the sessions' counts.
func (h *Host) Stats() Stats {
	all := &h.clients
	all.mu.Lock()
	stats := Stats{
		Clients: int64(len(all.sessions)), MaxClients: all.max.Load(),
		Accepted: all.accepted, Refused: all.refused, Commands: all.pastCommands,
	}
	for _, s := range all.sessions {
		stats.Commands += s.published().commands
	}
	all.mu.Unlock()

	h.errors.mu.Lock()
	defer h.errors.mu.Unlock()
	stats.Errors, stats.Unsupported = maps.Clone(h.errors.byCode), h.errors.unsupported
	return stats
}
