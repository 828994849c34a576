package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// flooded is a server that floods are sent to, and the nodes behind it. Each is in a container, with its default cap.
type flooded struct {
	*server
	manner
	// nodes starts with the one that takes writes.
	nodes []*server
	// admins has a connection to each node, made before any flood.
	admins  map[*server]client
	witness *witness
	// replica, if not nil, must have the witness's limits in the end.
	replica *server
	// upstream, if not nil, must have counted the witness's calls in the end.
	upstream *server
}

var nodeKinds = []struct {
	name string
	// inTurn is how many floods meet the same nodes, where these take long to fill.
	inTurn int
	start  func(*testing.T) *flooded
}{
	{"plain", 1, func(t *testing.T) *flooded { return lone(startContained(t)) }},
	{"snapshots", 1, withSnapshots},
	{"TLS", 10, withTLS},
	{"primary", 10, withReplica},
	{"replica", 10, func(t *testing.T) *flooded {
		s := withReplica(t)
		s.server = s.replica
		return s
	}},
	{"owner", 10, func(t *testing.T) *flooded { return inCluster(t, 0) }},
	{"forwarder", 10, func(t *testing.T) *flooded { return inCluster(t, 1) }},
	{"edge", 10, func(t *testing.T) *flooded {
		upstream := startContained(t)
		edge := startContained(t, "--upstream", upstream.addr)
		return &flooded{server: edge, nodes: []*server{edge, upstream}, upstream: upstream}
	}},
}

func startContained(t *testing.T, flags ...string) *server {
	return startUnder(t, newContainer(t, *containerSize<<20), flags...)
}

func lone(s *server) *flooded { return &flooded{server: s, nodes: []*server{s}} }

func withSnapshots(t *testing.T) *flooded { return lone(startContained(t, "--data-dir", t.TempDir())) }

func withTLS(t *testing.T) *flooded {
	flags := tlsFlags(t)
	s := lone(startContained(t, flags...))
	s.secure = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	s.secure.RootCAs.AppendCertsFromPEM([]byte(readFile(t, flags[1])))
	return s
}

func withReplica(t *testing.T) *flooded {
	s := withSnapshots(t)
	s.replica = startContained(t, "--data-dir", t.TempDir(), "--replicaof", s.addr)
	s.replica.awaitLog("following the primary")
	s.nodes = append(s.nodes, s.replica)
	return s
}

// inCluster floods the first of three nodes, with keys that one of them owns.
func inCluster(t *testing.T, owner int) *flooded {
	c, s := &cluster{t: t}, new(flooded)
	for range 3 {
		m := c.add()
		m.command, s.nodes = append(newContainer(t, *containerSize<<20), m.command...), append(s.nodes, m.server)
	}
	for _, m := range c.members {
		c.start(m, "--bootstrap-expect", "3")
	}
	c.awaitSettled()
	s.server, s.tag = s.nodes[0], "{"+c.members[owner].ownKey()+"}"
	return s
}

func startFlooded(t *testing.T, start func(*testing.T) *flooded) *flooded {
	s := start(t)
	s.admins = map[*server]client{}
	for _, node := range s.nodes {
		node.awaitLog(fmt.Sprint("max_memory=", *containerSize<<20/4*3))
		s.admins[node] = node.patientClient(s.secure)
		s.admins[node].expect("PING", "PONG")
	}
	w := witnessOn(s.nodes[0].patientClient(s.secure))
	w.expect("POLICY SET api SLIDE 1 1h", "OK")
	w.expect("WINDOW "+s.tag+"retried 1e9 3650d", "[1 ")
	must(t, w.Set(t.Context(), s.tag+largeKey, padding[:2_000_000], 0).Err())
	must(t, w.Set(t.Context(), s.tag+"small", padding[:10_000], 0).Err())
	s.witness, w.onEdge = w, s.upstream != nil
	s.awaitReplica()
	return s
}

func (s *flooded) awaitReplica() {
	if s.replica != nil {
		s.witness.expect(fmt.Sprint("WAIT 1 ", waitLimit.Milliseconds()/2), "1")
	}
}

// peak returns the most resident memory that any node has had. It fails the test if one has ended.
func (s *flooded) peak() (mebibytes int) {
	for _, node := range s.nodes {
		mebibytes = max(mebibytes, node.mebibytes("VmHWM"))
	}
	return mebibytes
}

func (s *flooded) expectAlive() { s.peak() }

// figure returns a number in a node's INFO.
func (s *flooded) figure(node *server, name string) float64 {
	info := s.admins[node].do("INFO")
	match := regexp.MustCompile(`\n` + name + `:(\d+)`).FindStringSubmatch(info)
	s.expectAlive()
	if match == nil {
		s.t.Fatalf("no %s in %s", name, info)
	}
	n, err := strconv.ParseFloat(match[1], 64)
	must(s.t, err)
	return n
}

// withstand returns the refusal.
func (s *flooded) withstand(f flood) (refusal string) {
	c := &crowd{server: s.server, manner: s.manner, refusal: regexp.MustCompile(f.refusal)}
	if s.server == s.replica {
		c.refusal = regexp.MustCompile(f.refusal + "|^-READONLY ")
	}
	defer c.leave()
	admin := s.admins[s.server]
	errorsBefore, clientsBefore := admin.do("INFO errorstats"), s.figure(s.server, "connected_clients")
	s.witness.during(func() {
		f.run(c)
		eventually(s.t, "the flood of "+f.name+" was refused", func() bool {
			s.expectAlive()
			if !strings.HasPrefix(f.refusal, "^-") {
				for line := range strings.Lines(s.log()) {
					c.note([]byte(line))
				}
				for line := range strings.Lines(admin.do("INFO errorstats")) {
					if !strings.Contains(errorsBefore, line) {
						c.note([]byte(line))
					}
				}
			}
			return c.refusedWith() != ""
		})
		c.leave()
		eventually(s.t, "the flood of "+f.name+" had left", func() bool { return s.figure(s.server, "connected_clients") <= clientsBefore })
	})
	return c.refusedWith()
}

// fill brings a node's data to where new keys are refused, and others' as near as that allows. Earlier refusals come from
// snapshots or replicas that lag.
func (s *flooded) fill() {
	writer := *s
	writer.server = s.nodes[0]
	isFull := func(node *server) bool { return s.figure(node, "used_memory") >= 0.89*s.figure(node, "maxmemory") }
	for !slices.ContainsFunc(s.nodes, isFull) {
		batch := rand.Int()
		writer.withstand(flood{"keys to fill it", noMemory, func(c *crowd) { c.pour(numbered(fmt.Sprint("THROTTLE ", batch, "%0800d 9 1/h"))) }})
	}
	s.awaitReplica()
}

// recover empties the nodes, and returns the most resident memory that stays.
func (s *flooded) recover() (rest int) {
	const mostAtRest = 32
	s.awaitReplica()
	if s.replica != nil {
		s.admins[s.replica].expect("REPLICAOF NO ONE", "OK")
		must(s.t, (&witness{client: s.admins[s.replica], calls: s.witness.calls}).call())
	}
	if s.upstream != nil {
		s.admins[s.upstream].awaitUsed(witnessCall, s.witness.calls)
	}
	for _, node := range s.nodes {
		for _, command := range []string{"FLUSHALL", "SCRIPT FLUSH", "POLICY DEL api"} {
			s.admins[node].do("%s", command)
		}
	}
	for _, node := range s.nodes {
		var stays int
		eventually(s.t, "the memory was given back", func() bool { stays = node.mebibytes("RssAnon"); return stays <= mostAtRest })
		rest = max(rest, stays)
	}
	c := s.patientClient(s.secure)
	must(s.t, c.Set(s.t.Context(), s.tag+largeKey, padding, 0).Err())
	c.expect("THROTTLE new 1 1", "[1 ")
	s.expectReady()
	return rest
}

func (s *flooded) expectReady() {
	scheme := "http://"
	if s.secure != nil {
		scheme = "https://"
	}
	prober := http.Client{Transport: &http.Transport{TLSClientConfig: s.secure, DisableKeepAlives: true}}
	response, err := prober.Get(scheme + s.httpAddr + "/readyz")
	must(s.t, err)
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Error("/readyz:", response.Status)
	}
}

// The others have no room for new replicas of what it held.
func TestFloodsLeaveAClusterAbleToLoseANode(t *testing.T) {
	if !*allFloods {
		t.Skip("it runs with -floods")
	}
	s := startFlooded(t, func(t *testing.T) *flooded { return inCluster(t, 0) })
	s.fill()
	health := func() string {
		s.expectAlive()
		return s.witness.do("CLUSTER HEALTH")
	}
	eventually(t, "the replicas were current", func() bool { return strings.HasPrefix(health(), "[ok") })
	time.Sleep(time.Second) // for the witness's last call to reach its replica
	s.nodes[2].stop(syscall.SIGKILL)
	s.nodes = s.nodes[:2]
	eventually(t, "the others had taken over", func() bool { return strings.HasPrefix(health(), "[degraded") && strings.Contains(health(), " down ") })
	s.witness.during(func() { time.Sleep(15 * time.Second) })
	t.Logf("peak %d MiB: %s", s.peak(), health())
}
