package web

import (
	"cmp"
	"embed"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/replication/backend"
	"limitd/server/node"
)

//go:embed page
var page embed.FS

// What one reading of the status holds at most.
const (
	maxPoliciesShown = 200
	// maxKeysShown applies to denied and to shadow-denied keys, so that neither hides the other.
	maxKeysShown = 15
)

func (s *Server) addStatusPage() {
	s.pages["/"] = s.forOperator(serveFile("index.html", "text/html"))
	s.pages["/status.css"] = s.forOperator(serveFile("status.css", "text/css"))
	s.pages["/status.js"] = s.forOperator(serveFile("status.js", "text/javascript"))
	s.pages["/chart.js"] = s.forOperator(serveFile("chart.js", "text/javascript"))
	s.pages["/status.json"] = s.forOperator(s.serveStatus)
}

func serveFile(name, mediaType string) fasthttp.RequestHandler {
	contents, _ := page.ReadFile("page/" + name) // it is compiled in
	return func(r *fasthttp.RequestCtx) {
		r.SetContentType(mediaType + "; charset=utf-8")
		r.Response.SetBodyRaw(contents)
	}
}

// forOperator keeps what next serves from all but the admin, and from other sites in the admin's browser.
func (s *Server) forOperator(next fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(r *fasthttp.RequestCtx) {
		header := &r.Response.Header
		header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "+
			"base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		switch {
		case !s.hasRole(r, node.Admin):
			header.Set("WWW-Authenticate", `Basic realm="limitd", charset="UTF-8"`)
			unauthorized.reply(r, "the status page needs the admin password if there is one, and else the password")
		case s.anonymous == node.Admin && canBeRebound(string(r.Request.Header.Host())):
			forbidden.reply(r, "without a password, the status page opens only by IP address or as localhost; to open it by name, set --admin-password")
		default:
			next(r)
		}
	}
}

// canBeRebound says whether host is a name that its owner could point at limitd, to make their
// own page the same origin.
func canBeRebound(host string) bool {
	return !parseAddress(host).IsValid() && !strings.EqualFold((&url.URL{Host: host}).Hostname(), "localhost")
}

// results is counts by policy.Result: allowed, denied, shadow-denied.
type results = [policy.NumResults]uint64

// status is what the page draws. The page works out rates from one reading to the next.
type status struct {
	Version     string  `json:"version"`
	Ready       bool    `json:"ready"`
	Mode        string  `json:"mode"`
	UptimeMS    int64   `json:"uptime_ms"`
	Port        int     `json:"resp_port"`
	Password    bool    `json:"needs_password"`
	Decisions   results `json:"decisions"`
	Keys        int     `json:"keys"`
	Connections int64   `json:"connections"`
	MemoryUsed  int64   `json:"memory_used"`
	MemoryMax   int64   `json:"memory_max"`
	// Snapshot is nil without a data directory.
	Snapshot    *snapshotStatus `json:"snapshot"`
	PolicyCount int             `json:"policy_count"`
	Policies    []policyStatus  `json:"policies"`
	Denied      []deniedKeyInfo `json:"denied"`
	// Fallback is an edge's --upstream-down, and UpstreamError why it has no upstream.
	Fallback      string `json:"upstream_down,omitempty"`
	UpstreamError string `json:"upstream_error,omitempty"`
	// Role is cluster, primary, replica or edge. Nodes has the cluster's members, the replicas, the primary or the upstream.
	Role  string         `json:"role"`
	Nodes []backend.Peer `json:"nodes"`
}

type snapshotStatus struct {
	AgeMS      int64  `json:"age_ms"`
	DurationMS int64  `json:"duration_ms"`
	Error      string `json:"error,omitempty"`
}

type policyStatus struct {
	Name      string   `json:"name"`
	Mode      string   `json:"mode"`
	Limits    []string `json:"limits"`
	Overrides int      `json:"overrides"`
	Decisions results  `json:"decisions"`
}

type deniedKeyInfo struct {
	Key    string `json:"key"`
	DB     int    `json:"db"`
	Policy string `json:"policy"`
	Limit  string `json:"limit"`
	Shadow bool   `json:"shadow"`
	Count  int64  `json:"count"`
	IdleMS int64  `json:"idle_ms"`
}

func (s *Server) serveStatus(r *fasthttp.RequestCtx) {
	store := s.node.Store
	policies := store.Policies().List()
	role := s.node.Backend.Status()
	now := status{
		Version:       s.node.Version,
		Ready:         s.node.Ready(),
		Mode:          store.Policies().ServerMode().String(),
		UptimeMS:      (store.Now().Mono - s.started).CeilTo(limiter.Millisecond),
		Port:          s.node.Port,
		Password:      s.anonymous == node.Unauthenticated,
		Connections:   s.node.Clients.Open.Load() + s.connections.Load(),
		MemoryUsed:    store.UsedMemory(),
		MemoryMax:     store.MaxMemory(),
		PolicyCount:   len(policies),
		Policies:      busiest(policies),
		Denied:        mostDenied(s.node.MostDenied()),
		Fallback:      role.Fallback,
		UpstreamError: role.UpstreamError,
		Role:          s.node.Backend.Role().Name,
		Nodes:         append([]backend.Peer{}, role.Peers...),
	}
	decisions := s.node.Decisions()
	for result := range now.Decisions {
		now.Decisions[result] = decisions.Total(policy.Result(result))
	}
	for _, n := range store.Stats().Keys {
		now.Keys += n
	}
	if s.node.Snapshots != nil {
		last := s.node.Snapshots.Status()
		now.Snapshot = &snapshotStatus{AgeMS: last.Age.Milliseconds(), DurationMS: last.Duration.Milliseconds()}
		if last.Err != nil {
			now.Snapshot.Error = last.Err.Error()
		}
	}
	writeJSON(r, http.StatusOK, now)
}

// busiest returns the policies with the most calls, in the order of their names.
func busiest(all []policy.Info) []policyStatus {
	calls := func(r results) uint64 { return r[policy.Allowed] + r[policy.Denied] + r[policy.ShadowDenied] }
	slices.SortStableFunc(all, func(a, b policy.Info) int { return cmp.Compare(calls(b.Results), calls(a.Results)) })
	shown := []policyStatus{}
	for _, p := range all[:min(len(all), maxPoliciesShown)] {
		shown = append(shown, policyStatus{p.Name, p.Mode.String(), p.Plan.Lines(), p.Overrides, p.Results})
	}
	slices.SortFunc(shown, func(a, b policyStatus) int { return strings.Compare(a.Name, b.Name) })
	return shown
}

func mostDenied(all []decide.DeniedKey) []deniedKeyInfo {
	shown := []deniedKeyInfo{}
	var taken [policy.NumResults]int
	for _, k := range all {
		taken[k.Result]++
		if taken[k.Result] <= maxKeysShown {
			shown = append(shown, deniedKeyInfo{
				legible(k.Key), k.DB, k.Policy, k.Limit.Text(), k.Result == policy.ShadowDenied, k.Count, k.Idle.CeilTo(limiter.Millisecond),
			})
		}
	}
	return shown
}

// legible quotes a key that would not show as what it is: binary, empty, or with characters that
// are invisible or turn the text around.
func legible(key string) string {
	shown := key
	if key == "" || !utf8.ValidString(key) || strings.ContainsFunc(key, func(r rune) bool { return !strconv.IsPrint(r) }) {
		shown = strconv.Quote(key)
	}
	if len(key) == decide.MaxDeniedKeySize {
		shown += "…"
	}
	return shown
}
