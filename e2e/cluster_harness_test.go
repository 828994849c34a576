package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// member is a node of a test cluster. It keeps its addresses and its directory across restarts.
type member struct {
	*server
	peerAddr string
	// command starts it.
	command []string
	// namespace is empty on loopback.
	namespace string
}

type cluster struct {
	t       *testing.T
	members []*member
	flags   []string
	// network is nil on loopback.
	network *network
}

func newCluster(t *testing.T, network *network, flags ...string) *cluster {
	c := &cluster{t: t, flags: flags, network: network}
	for range 3 {
		c.add()
	}
	for _, m := range c.members {
		c.start(m, "--bootstrap-expect", "3")
	}
	c.awaitSettled()
	return c
}

// add prepares a node.
func (c *cluster) add() *member {
	m := &member{server: &server{}, command: []string{limitdProgram}}
	if c.network == nil {
		m.addr, m.httpAddr, m.peerAddr = "127.0.0.1:"+freePort(c.t), "127.0.0.1:"+freePort(c.t), "127.0.0.1:"+freePort(c.t)
	} else {
		var host string
		m.namespace, host = c.network.addHost()
		m.addr, m.httpAddr, m.peerAddr = host+":6379", host+":9379", host+":7379"
		m.command = []string{"ip", "netns", "exec", m.namespace, limitdProgram, "--no-auth"}
	}
	m.command = append(m.command, "--listen", m.addr, "--http", m.httpAddr, "--cluster-listen", m.peerAddr, "--data-dir", c.t.TempDir())
	c.members = append(c.members, m)
	return m
}

func (c *cluster) start(m *member, flags ...string) {
	var peers []string
	for _, other := range c.members {
		peers = append(peers, other.peerAddr)
	}
	args := slices.Concat(m.command[1:], []string{"--join", strings.Join(peers, ",")}, c.flags, flags)
	m.process = startProcess(c.t, exec.Command(m.command[0], args...))
}

// health returns the lines of CLUSTER HEALTH, or nil.
func (m *member) health() []string {
	c := redis.NewClient(&redis.Options{Addr: m.addr, MaxRetries: -1, DialerRetries: 1})
	defer c.Close()
	lines, _ := c.Do(context.Background(), "CLUSTER", "HEALTH").StringSlice()
	return lines
}

var ownsSlots = regexp.MustCompile(`^(\w+) (\S+) up owns=(\d+) replicates=(\d+)`)

// settled says whether every node is ready and sees all of them up, with fair shares that are protected and at rest.
func (c *cluster) settled() bool {
	for _, m := range c.members {
		lines := m.health()
		if len(lines) != 1+len(c.members) || !strings.HasPrefix(lines[0], "ok") || !strings.Contains(lines[0], " 0 are moving") {
			return false
		}
		for _, line := range lines[1:] {
			match := ownsSlots.FindStringSubmatch(line)
			if match == nil || match[4] == "0" {
				return false
			}
			if owns, _ := strconv.Atoi(match[3]); owns <= 16384/len(c.members)-256 {
				return false
			}
		}
		if !strings.Contains(m.log(), "msg=ready") {
			return false
		}
	}
	return true
}

func (c *cluster) awaitSettled() {
	c.t.Helper()
	for start := time.Now(); !c.settled(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > waitLimit {
			for _, m := range c.members {
				c.t.Log(m.addr, strings.Join(m.health(), "\n"))
			}
			c.t.Fatal("the cluster did not settle")
		}
	}
}

// leader returns the node that leads Raft, and another.
func (c *cluster) leader() (leader, follower *member) {
	eventually(c.t, "there was a leader", func() bool {
		lines := strings.Join(c.members[0].health(), "\n")
		i := slices.IndexFunc(c.members, func(m *member) bool {
			return regexp.MustCompile(regexp.QuoteMeta(m.addr) + " .* leader").MatchString(lines)
		})
		if i >= 0 {
			leader, follower = c.members[i], c.members[(i+1)%len(c.members)]
		}
		return i >= 0
	})
	return leader, follower
}

func (c *cluster) others(m *member) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(other *member) bool { return other == m })
}

// owners returns the address that decides for each key.
func owners(c client, keys []string) map[string]string {
	ranges, err := c.ClusterSlots(c.t.Context()).Result() //nolint:staticcheck // clients still route by it
	must(c.t, err)
	pipeline := c.Pipeline()
	for _, key := range keys {
		pipeline.ClusterKeySlot(c.t.Context(), key)
	}
	replies, err := pipeline.Exec(c.t.Context())
	must(c.t, err)
	found := map[string]string{}
	for i, reply := range replies {
		slot := int(reply.(*redis.IntCmd).Val())
		found[keys[i]] = ranges[slices.IndexFunc(ranges, func(r redis.ClusterSlot) bool { return r.Start <= slot && slot <= r.End })].Nodes[0].Addr
	}
	return found
}

func keyNames(count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprint("key", i))
	}
	return keys
}

// ownKey returns a key that a node decides for.
func (m *member) ownKey() string {
	keys := keyNames(100)
	found := owners(m.client(), keys)
	return keys[slices.IndexFunc(keys, func(key string) bool { return found[key] == m.addr })]
}

// network is hosts in network namespaces of their own, on a bridge that the test is on too.
type network struct {
	t      *testing.T
	bridge string
	hosts  int
}

// subnet is within the range that is set aside for testing network devices.
const subnet = "198.18.77."

func (n *network) do(line string) error {
	words := strings.Fields(line)
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, output)
	}
	return nil
}

func (n *network) must(format string, args ...any) {
	n.t.Helper()
	must(n.t, n.do(fmt.Sprintf(format, args...)))
}

func newNetwork(t *testing.T) *network {
	need(t, "ip")
	need(t, "nft")
	n := &network{t: t, bridge: "limitd-test"}
	_ = n.do("ip link del " + n.bridge) // one that a killed run left
	missing(t, n.do("ip link add "+n.bridge+" type bridge"))
	t.Cleanup(func() { n.must("ip link del %s", n.bridge) })
	n.must("ip addr add %s1/24 dev %s", subnet, n.bridge)
	n.must("ip link set %s up", n.bridge)
	return n
}

// namespaces numbers them across tests, because the kernel frees a deleted one's devices some time later.
var namespaces int

func (n *network) addHost() (namespace, host string) {
	n.hosts++
	namespaces++
	namespace, host = fmt.Sprintf("ld%d-%d", os.Getpid()%100000, namespaces), fmt.Sprint(subnet, 1+n.hosts)
	n.must("ip netns add %s", namespace)
	n.t.Cleanup(func() { n.must("ip netns del %s", namespace) })
	n.must("ip link add %s type veth peer name eth0 netns %[1]s", namespace)
	n.must("ip link set %s master %s up", namespace, n.bridge)
	n.must("ip -n %s addr add %s/24 dev eth0", namespace, host)
	n.must("ip -n %s link set eth0 up", namespace)
	n.must("ip -n %s link set lo up", namespace)
	return namespace, host
}

// cut drops all packets between m and others. Clients still reach them all.
func (n *network) cut(m *member, others ...*member) (heal func()) {
	var rules []string
	for _, other := range others {
		host, _, _ := strings.Cut(other.addr, ":")
		rules = append(rules, "in ip saddr "+host, "out ip daddr "+host)
	}
	return n.drop(m, rules...)
}

// drop has m drop the packets that match any rule, each of which starts with in or out.
func (n *network) drop(m *member, rules ...string) (heal func()) {
	nft := func(rule string) { n.must("ip netns exec %s nft %s", m.namespace, rule) }
	nft("add table ip cut")
	nft("add chain ip cut in { type filter hook input priority 0 ; }")
	nft("add chain ip cut out { type filter hook output priority 0 ; }")
	for _, rule := range rules {
		nft("add rule ip cut " + rule + " drop")
	}
	return func() { nft("delete table ip cut") }
}

func (m *member) pause(d time.Duration) {
	m.signal(syscall.SIGSTOP)
	time.Sleep(d)
	m.signal(syscall.SIGCONT)
}
