package web

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"
	"github.com/valyala/fasthttp"

	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/server/node"
)

// maxScrapes bounds the scrapes under way, since they need no password.
const maxScrapes = 4

// Metrics is the Prometheus metrics. Counts are kept where they arise, as plain integers, and
// read at a scrape. No key ever appears in a label.
type Metrics struct {
	latency *prometheus.HistogramVec
	// PolicyFile, if not nil, is the loader to report on.
	PolicyFile *policy.Loader
}

// NewMetrics returns metrics that have seen nothing.
func NewMetrics() *Metrics {
	return &Metrics{latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "limitd_command_duration_seconds",
		Help:    "Time to run a command, for a random sample of about 1 in 256.",
		Buckets: prometheus.ExponentialBuckets(250e-9, 4, 11),
	}, []string{"command"})}
}

// ObserveLatency records one sampled command.
func (m *Metrics) ObserveLatency(command string, elapsed time.Duration) {
	m.latency.WithLabelValues(command).Observe(elapsed.Seconds())
}

func (m *Metrics) handler(server *Server) fasthttp.RequestHandler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.latency, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(func(samples chan<- prometheus.Metric) {
			s := scrape{server.node, samples}
			s.gauge("ready", "1 if limits can be decided.")(oneIf(s.node.Ready()))
			s.gauge("build_info", "Always 1.", "version")(1, s.node.Version)
			if s.node.Store.Stuck() {
				return // the others would wait for the shard
			}
			s.store()
			s.clients()
			s.snapshots()
			s.backend()
			s.http(server)
			s.policies(m.PolicyFile)
		}))
	underWay := make(scrapes, maxScrapes)
	return func(r *fasthttp.RequestCtx) {
		select {
		case underWay <- struct{}{}:
			r.SetUserValue("scrape", underWay)
			writeMetrics(r, registry)
		default:
			writeText(r, http.StatusServiceUnavailable, "too many scrapes are under way")
		}
	}
}

func writeMetrics(r *fasthttp.RequestCtx, registry prometheus.Gatherer) {
	families, err := registry.Gather()
	if err != nil {
		writeText(r, http.StatusInternalServerError, err.Error())
		return
	}
	format := expfmt.NegotiateAccept(http.Header{"Accept": {string(r.Request.Header.Peek("Accept"))}}, expfmt.DefaultAcceptedFormats()...)
	r.SetContentType(string(format))
	encoder := expfmt.NewEncoder(r, format)
	for _, family := range families {
		_ = encoder.Encode(family) // Gather has checked it, and it goes to memory
	}
}

// scrapes has an element for each scrape whose reply is in memory.
type scrapes chan struct{}

// Close ends one. fasthttp closes a request's user values once it has sent the reply.
func (s scrapes) Close() error {
	<-s
	return nil
}

// scrape is one reading of limitd's own metrics.
type scrape struct {
	node    *node.Node
	samples chan<- prometheus.Metric
}

// series adds a sample, with a value for each label.
type series func(value float64, labelValues ...string)

func (s scrape) define(kind prometheus.ValueType, name, help string, labels []string) series {
	desc := prometheus.NewDesc("limitd_"+name, help, labels, nil)
	return func(value float64, labelValues ...string) {
		s.samples <- prometheus.MustNewConstMetric(desc, kind, value, labelValues...)
	}
}

func (s scrape) counter(name, help string, labels ...string) series {
	return s.define(prometheus.CounterValue, name, help, labels)
}

func (s scrape) gauge(name, help string, labels ...string) series {
	return s.define(prometheus.GaugeValue, name, help, labels)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (s scrape) store() {
	store := s.node.Store
	stats := store.Stats()
	decisions := s.counter("decisions_total", "Calls, by the deciding limit's algorithm and the result.", "algorithm", "result")
	for algorithm, counts := range s.node.Decisions() {
		for result, n := range counts {
			decisions(float64(n), limiter.Algorithm(algorithm).String(), policy.Result(result).String())
		}
	}
	keys := s.gauge("keys", "Keys in each database that has any, and in database 0.", "db")
	for db, n := range stats.Keys {
		if n > 0 || db == 0 {
			keys(float64(n), strconv.Itoa(db))
		}
	}
	s.counter("expired_keys_total", "Keys removed because they had expired.")(float64(stats.Expired))
	s.counter("evicted_keys_total", "Keys dropped early because memory was full.")(float64(stats.Evicted))
	s.gauge("memory_used_bytes", "Memory that counts against the cap.")(float64(store.UsedMemory()))
	s.gauge("memory_max_bytes", "The memory cap. New keys stop at 90% of it.")(float64(store.MaxMemory()))
}

func (s scrape) clients() {
	clients := &s.node.Clients
	byCode, unsupported := s.node.Errors()
	s.gauge("connections", "Open RESP connections.")(float64(clients.Open.Load()))
	s.gauge("connections_max", "The limit on RESP connections.")(float64(clients.Max.Load()))
	s.counter("connections_accepted_total", "RESP connections accepted.")(float64(clients.Accepted.Load()))
	s.counter("connections_refused_total", "RESP connections refused at the limit.")(float64(clients.Refused.Load()))
	s.counter("commands_total", "Commands run.")(float64(clients.Commands()))
	s.counter("unsupported_commands_total", "Commands that limitd does not have.")(float64(unsupported))
	errors := s.counter("errors_total", "Error replies, by their code.", "code")
	// An alert on a rise needs the series to exist before it.
	for _, code := range []string{"ERR", "OOM"} {
		if byCode[code] == 0 {
			errors(0, code)
		}
	}
	for code, n := range byCode {
		errors(float64(n), code)
	}
}

func (s scrape) http(server *Server) {
	requests := s.counter("http_requests_total", "Requests to /v1/check and the gate, by how they ended.", "endpoint", "outcome")
	for i, outcome := range outcomes {
		requests(float64(server.checks[i].Load()), "check", outcome.name)
		requests(float64(server.gateRequests[i].Load()), "gate", outcome.name)
	}
	s.gauge("http_connections", "Open HTTP connections.")(float64(server.connections.Load()))
	s.gauge("http_connections_max", "The limit on HTTP connections.")(float64(server.options.MaxClients))
	s.counter("http_connections_refused_total", "HTTP connections refused at the limit.")(float64(server.refused.Load()))
	s.gauge("http_held_requests", "Requests that the gate holds for their turn in a leaky bucket.")(float64(server.held.Load()))
}

func (s scrape) backend() {
	for _, sample := range s.node.Backend.Status().Metrics {
		define := s.gauge
		if strings.HasSuffix(sample.Name, "_total") {
			define = s.counter
		}
		if sample.Label == "" {
			define(sample.Name, sample.Help)(sample.Value)
		} else {
			define(sample.Name, sample.Help, sample.Label)(sample.Value, sample.LabelValue)
		}
	}
}

func (s scrape) snapshots() {
	if s.node.Snapshots == nil {
		return
	}
	status := s.node.Snapshots.Status()
	s.gauge("snapshot_age_seconds", "Time since the disk was last known to have everything.")(status.Age.Seconds())
	s.gauge("snapshot_duration_seconds", "How long the last successful snapshot took.")(status.Duration.Seconds())
	s.gauge("snapshot_exposure_seconds", "How old an acknowledged change can be and still be lost in a crash.")(status.Exposure.Seconds())
	s.gauge("snapshot_failing", "1 if the last snapshot failed.")(oneIf(status.Err != nil))
	s.counter("snapshot_failures_total", "Snapshots that failed.")(float64(status.Failures))
}

func (s scrape) policies(file *policy.Loader) {
	registry := s.node.Store.Policies()
	serverMode := s.gauge("mode", "1 for the mode of the whole server.", "mode")
	policyMode := s.gauge("policy_mode", "1 for a policy's own mode.", "policy", "mode")
	overrides := s.gauge("policy_overrides", "Keys with limits of their own.", "policy")
	decisions := s.counter("policy_decisions_total", "Calls of a policy, by the result of its own limits.", "policy", "result")
	for mode := range policy.Off + 1 {
		serverMode(oneIf(mode == registry.ServerMode()), mode.String())
	}
	for _, p := range registry.List() {
		overrides(float64(p.Overrides), p.Name)
		for mode := range policy.Off + 1 {
			policyMode(oneIf(mode == p.Mode), p.Name, mode.String())
		}
		for result, n := range p.Results {
			decisions(float64(n), p.Name, policy.Result(result).String())
		}
	}
	if file != nil {
		s.gauge("policy_file_failed", "1 if the policy file was refused when it was last read.")(oneIf(file.Failed()))
	}
}
