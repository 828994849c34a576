package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// oneConnection returns a client whose commands all share a connection, and are never repeated.
func (m *member) oneConnection() client {
	return connect(m.t, redis.Options{Addr: m.addr, PoolSize: 1, MaxRetries: -1})
}

func TestAClusterRefusesConnectionCommandsInATransaction(t *testing.T) {
	plain := newCluster(t, nil).members[0].oneConnection()
	for _, line := range []string{"CLIENT SETNAME alice", "CLIENT GETNAME", "CLIENT ID", "HELLO 2", "AUTH secret", "SELECT 1"} {
		plain.expect("MULTI", "OK")
		plain.expect(line, "ERR Command not allowed inside a transaction")
		plain.expect("GET k", "QUEUED")
		plain.expect("EXEC", "EXECABORT")
	}
}

func TestAFullNodeKeepsTheClustersPolicies(t *testing.T) {
	c := newCluster(t, nil, "--when-full", "refuse")
	full, roomy := c.members[0].client(), c.members[1].client()
	roomy.expect("POLICY SET api SLIDE 1 1h", "OK")
	for _, key := range keyNames(5) {
		must(t, full.Set(t.Context(), "{"+c.members[0].ownKey()+"}"+key, strings.Repeat("x", 4<<20), 0).Err())
	}
	full.expect("CONFIG SET maxmemory 16mb", "OK")

	roomy.expect("POLICY SET api FOR taken SLIDE 2 1h", "OK")
	full.expect("POLICY SET api FOR refused SLIDE 3 1h", "OOM")
	full.expect("POLICY SET api FOR taken SLIDE 4 1h", "OK")
	for _, m := range c.members {
		plain := m.client()
		eventually(t, "each node had the override", func() bool { return strings.Contains(plain.do("POLICY GET api FOR taken"), "SLIDE 4 1h") })
		expectAll(t, plain.do("POLICY GET api"), "override_count:1")
	}
}

func TestACutOffNodeNeitherFlushesNorCounts(t *testing.T) {
	c := newCluster(t, nil)
	m := c.members[0]
	plain := m.oneConnection()
	plain.expect("FLUSHALL", "OK")
	plain.expect("SET "+m.ownKey()+" 1", "OK")
	plain.expect("DBSIZE", "1")
	for _, other := range c.others(m) {
		other.stop(syscall.SIGKILL)
	}
	eventually(t, "the lease ran out", func() bool { return strings.HasPrefix(plain.do("CLUSTER HEALTH"), "[cut-off") })
	for _, line := range []string{"FLUSHALL", "FLUSHDB", "DBSIZE", "KEYS *", "SCAN 0"} {
		plain.expect(line, "CLUSTERDOWN")
	}
}

func TestAFlushDoesNotSkipSlotsInHandover(t *testing.T) {
	c := newCluster(t, nil)
	leader, _ := c.leader()
	leaving, replica := c.others(leader)[0], c.others(leader)[1]
	plain := leaving.oneConnection()
	// A handover lasts until the paused replica counts as down.
	replica.signal(syscall.SIGSTOP)
	defer replica.signal(syscall.SIGCONT)
	leaving.signal(syscall.SIGTERM)
	eventually(t, "the flush was refused", func() bool { return strings.Contains(plain.do("FLUSHALL"), "handed over") })
}

func TestAScriptOfEvalIsKnownForEveryOwner(t *testing.T) {
	c := newCluster(t, nil)
	plain := c.members[0].oneConnection()
	var keys []string
	for _, m := range c.members {
		keys = append(keys, m.ownKey())
	}
	for _, first := range keys {
		source := "return('" + first + "')"
		sha := redis.NewScript(source).Hash()
		plain.expect("EVAL "+source+" 1 "+first, first)
		for _, key := range keys {
			plain.expect("EVALSHA "+sha+" 1 "+key, first)
		}
	}

	const source = "return(redis.call('INCR',KEYS[1]))"
	sha := redis.NewScript(source).Hash()
	plain.expect("EVAL "+source+" 1 "+keys[0], "1")
	plain.expect("MULTI", "OK")
	plain.expect("EVALSHA "+sha+" 1 "+keys[1], "QUEUED")
	plain.expect("EXEC", "[1]")
	plain.expect("EVALSHA_RO "+sha+" 1 "+keys[2], "ERR Write commands are not allowed")
	plain.expect("SCRIPT FLUSH", "OK")
	plain.expect("EVALSHA "+sha+" 1 "+keys[1], "NOSCRIPT")
}

func TestOnlyAClusterRefusesAScriptThatIsNotForOne(t *testing.T) {
	const script = "#!lua flags=no-cluster\nreturn 1"
	must(t, startLimitd(t).client().Eval(t.Context(), script, []string{"k"}).Err())
	for _, m := range newCluster(t, nil).members {
		if err := m.client().Eval(t.Context(), script, []string{"k"}).Err(); err == nil || !strings.Contains(err.Error(), "'no-cluster' flag is set") {
			t.Errorf("got %v", err)
		}
	}
}
