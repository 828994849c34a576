package commands

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/bytesize"
)

// report is the text of INFO, with the figures that it draws on.
type report struct {
	*call
	text      strings.Builder
	stats     Stats
	data      engine.Stats
	decisions decide.Counts
}

func (r *report) add(name string, value any) { fmt.Fprintf(&r.text, "%s:%v\r\n", name, value) }

func (r *report) addBytes(name string, bytes int64) {
	r.add(name, bytes)
	r.add(name+"_human", bytesize.Format(bytes))
}

var infoSections = []struct {
	title string
	write func(*report)
}{
	{"Server", (*report).server},
	{"Clients", (*report).clients},
	{"Memory", (*report).memory},
	{"Persistence", (*report).persistence},
	{"Stats", (*report).totals},
	{"Limits", (*report).limits},
	{"Replication", (*report).replication},
	{"Errorstats", (*report).errors},
	{"Cluster", (*report).cluster},
	{"Edge", (*report).edge},
	{"Keyspace", (*report).keyspace},
}

func info(c *call) error {
	asked := func(name string) bool {
		return slices.ContainsFunc(c.args[1:], func(arg []byte) bool { return is(arg, name) })
	}
	all := len(c.args) == 1 || asked("all") || asked("default") || asked("everything")
	c.publish()
	r := report{call: c, stats: c.host.Stats()}
	if err := c.locked(engine.AllShards, func(c *call) error {
		r.data, r.decisions = c.tx.Stats(), c.host.Decider.Counts(&c.tx)
		return nil
	}); err != nil {
		return err
	}
	for _, section := range infoSections {
		if all || asked(strings.ToLower(section.title)) {
			if r.text.Len() > 0 {
				r.text.WriteString("\r\n")
			}
			r.text.WriteString("# " + section.title + "\r\n")
			section.write(&r)
		}
	}
	c.out.Text(r.text.String())
	return nil
}

func (r *report) server() {
	uptime := r.at.Mono - r.host.started.Mono
	r.add("redis_version", RedisVersion)
	r.add("redis_mode", r.host.modeName())
	r.add("server_name", "limitd")
	r.add("limitd_version", r.host.Version)
	r.add("os", runtime.GOOS+" "+runtime.GOARCH)
	r.add("go_version", runtime.Version())
	r.add("process_id", os.Getpid())
	r.add("run_id", r.host.runID)
	r.add("tcp_port", r.host.Port)
	r.add("server_time_usec", r.at.Wall)
	r.add("uptime_in_seconds", uptime/limiter.Second)
	r.add("uptime_in_days", uptime/limiter.Day)
}

func (r *report) clients() {
	r.add("connected_clients", r.stats.Clients)
	r.add("maxclients", r.stats.MaxClients)
	r.add("blocked_clients", 0)
}

func (r *report) memory() {
	r.addBytes("used_memory", r.store.UsedMemory())
	r.addBytes("maxmemory", r.store.MaxMemory())
	r.add("maxmemory_policy", redisPolicyNames[r.store.WhenFull()])
}

func (r *report) persistence() {
	r.add("loading", oneIf(r.host.loading.Load()))
	r.add("aof_enabled", 0)
	r.add("snapshots_enabled", oneIf(r.host.Snapshots != nil))
	if r.host.Snapshots == nil || r.host.loading.Load() {
		return
	}
	s, outcome := r.host.Snapshots.Status(), "ok"
	if s.Err != nil {
		outcome = "err"
	}
	r.add("rdb_bgsave_in_progress", oneIf(s.InProgress))
	r.add("rdb_last_save_time", s.LastSave.Unix())
	r.add("rdb_last_bgsave_status", outcome)
	r.add("rdb_saves", s.Saves)
	r.add("snapshot_age_ms", s.Age.Milliseconds())
	r.add("snapshot_duration_ms", s.Duration.Milliseconds())
	r.add("snapshot_exposure_ms", s.Exposure.Milliseconds())
	r.add("snapshot_failures", s.Failures)
	if s.Err != nil {
		r.add("snapshot_last_error", oneLine(s.Err))
	}
}

func (r *report) totals() {
	var errorReplies uint64
	for _, n := range r.stats.Errors {
		errorReplies += n
	}
	r.add("total_connections_received", r.stats.Accepted)
	r.add("total_commands_processed", r.stats.Commands)
	r.add("rejected_connections", r.stats.Refused)
	r.add("expired_keys", r.data.Expired)
	r.add("evicted_keys", r.data.Evicted)
	r.add("total_error_replies", errorReplies)
	r.add("unsupported_commands", r.stats.Unsupported)
}

func (r *report) limits() {
	r.add("limit_mode", r.store.Policies().ServerMode())
	for result := range policy.Result(policy.NumResults) {
		r.add("decisions_"+result.String(), r.decisions.Total(result))
	}
}

func (r *report) errors() {
	for _, code := range slices.Sorted(maps.Keys(r.stats.Errors)) {
		r.add("errorstat_"+code, fmt.Sprint("count=", r.stats.Errors[code]))
	}
}

func (r *report) cluster() { r.add("cluster_enabled", oneIf(r.host.Cluster != nil)) }

func (r *report) keyspace() {
	for db, keys := range r.data.Keys {
		if keys > 0 {
			r.add(fmt.Sprint("db", db), fmt.Sprint("keys=", keys))
		}
	}
}
