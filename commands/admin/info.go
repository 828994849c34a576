package admin

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/bytesize"
	"limitd/replication/backend"
)

// report is the text of INFO, with the figures that it draws on.
type report struct {
	*commands.Call
	text      strings.Builder
	data      engine.Stats
	decisions decide.Counts
	status    backend.Status
}

// add writes a field. A bool shows as 1 or 0, and an error on one line.
func (r *report) add(name string, value any) {
	switch v := value.(type) {
	case bool:
		value = commands.OneIf(v)
	case error:
		value = strings.Join(strings.Fields(v.Error()), " ")
	}
	fmt.Fprintf(&r.text, "%s:%v\r\n", name, value)
}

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

func info(c *commands.Call) error {
	asked := func(name string) bool {
		return slices.ContainsFunc(c.Args[1:], func(arg []byte) bool { return commands.Is(arg, name) })
	}
	all := len(c.Args) == 1 || asked("all") || asked("default") || asked("everything")
	c.ShowProfile()
	r := report{Call: c, status: c.Host.Backend.Status()}
	err := c.Locked(engine.AllShards, func(c *commands.Call) error {
		r.data = c.Tx.Stats()
		r.decisions = c.Host.Decider.Counts(&c.Tx)
		return nil
	})
	if err != nil {
		return err
	}
	for _, section := range infoSections {
		if all || asked(strings.ToLower(section.title)) {
			if r.text.Len() > 0 {
				r.text.WriteString("\r\n")
			}
			r.text.WriteString("# " + section.title + "\r\n")
			section.write(&r)
			for _, field := range r.status.Info[section.title] {
				r.add(field.Name, field.Value)
			}
		}
	}
	c.Out.Text(r.text.String())
	return nil
}

func (r *report) server() {
	uptime := r.At.Mono - r.Host.Started.Mono
	r.add("redis_version", RedisVersion)
	r.add("redis_mode", r.Host.Backend.Role().RedisMode)
	r.add("server_name", "limitd")
	r.add("limitd_version", r.Host.Version)
	r.add("os", runtime.GOOS+" "+runtime.GOARCH)
	r.add("go_version", runtime.Version())
	r.add("process_id", os.Getpid())
	r.add("run_id", r.Host.RunID)
	r.add("tcp_port", r.Host.Port)
	r.add("server_time_usec", r.At.Wall)
	r.add("uptime_in_seconds", uptime/limiter.Second)
	r.add("uptime_in_days", uptime/limiter.Day)
}

func (r *report) clients() {
	r.add("connected_clients", r.Host.Clients.Open.Load())
	r.add("maxclients", r.Host.Clients.Max.Load())
	r.add("blocked_clients", 0)
}

func (r *report) memory() {
	r.addBytes("used_memory", r.Store.UsedMemory())
	r.addBytes("maxmemory", r.Store.MaxMemory())
	r.add("maxmemory_policy", redisPolicyNames[r.Store.WhenFull()])
}

func (r *report) persistence() {
	r.add("loading", r.Host.Loading())
	r.add("aof_enabled", 0)
	r.add("snapshots_enabled", r.Host.Snapshots != nil)
	if r.Host.Snapshots == nil || r.Host.Loading() {
		return
	}
	s := r.Host.Snapshots.Status()
	r.add("rdb_bgsave_in_progress", s.InProgress)
	r.add("rdb_last_save_time", s.LastSave.Unix())
	r.add("rdb_last_bgsave_status", either(s.Err == nil, "ok", "err"))
	r.add("rdb_saves", s.Saves)
	r.add("snapshot_age_ms", s.Age.Milliseconds())
	r.add("snapshot_duration_ms", s.Duration.Milliseconds())
	r.add("snapshot_exposure_ms", s.Exposure.Milliseconds())
	r.add("snapshot_failures", s.Failures)
	if s.Err != nil {
		r.add("snapshot_last_error", s.Err)
	}
}

func (r *report) totals() {
	byCode, unsupported := r.Host.Errors()
	var errorReplies uint64
	for _, n := range byCode {
		errorReplies += n
	}
	r.add("total_connections_received", r.Host.Clients.Accepted.Load())
	r.add("total_commands_processed", r.Host.Clients.Commands())
	r.add("rejected_connections", r.Host.Clients.Refused.Load())
	r.add("expired_keys", r.data.Expired)
	r.add("evicted_keys", r.data.Evicted)
	r.add("total_error_replies", errorReplies)
	r.add("unsupported_commands", unsupported)
}

func (r *report) limits() {
	r.add("limit_mode", r.Store.Policies().ServerMode())
	for result := range policy.Result(policy.NumResults) {
		r.add("decisions_"+result.String(), r.decisions.Total(result))
	}
}

func (r *report) errors() {
	byCode, _ := r.Host.Errors()
	for _, code := range slices.Sorted(maps.Keys(byCode)) {
		r.add("errorstat_"+code, fmt.Sprint("count=", byCode[code]))
	}
}

// The backend has the other fields of the next three sections.
func (r *report) replication() { r.add("role", redisRole(r.Host, "slave")) }
func (r *report) cluster()     { r.add("cluster_enabled", hasCluster(r.Host)) }
func (r *report) edge()        { r.add("edge_enabled", r.Host.Backend.Role().Name == "edge") }

func (r *report) keyspace() {
	for db, keys := range r.data.Keys {
		if keys > 0 {
			r.add(fmt.Sprint("db", db), fmt.Sprint("keys=", keys))
		}
	}
}
