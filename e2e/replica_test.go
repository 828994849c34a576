package e2e

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestAReplicaFollowsAndTakesOver(t *testing.T) {
	primary := startLimitd(t)
	p := primary.client()
	p.expect("POLICY SET api SLIDE 3 1h", "OK")
	p.expect("LIMIT before api", "[1 3 2 ")
	sha := p.do("SCRIPT LOAD return(7)")
	replica := startLimitd(t, "--replicaof", primary.addr)
	r := replica.client()
	p.expect("WAIT 1 10000", "1")
	for i := range 2000 {
		p.do("ZADD large %d %0100d", i, i)
		p.do("ACQUIRE leases 5000 1h ID %d", i)
	}
	p.expect("THROTTLE after 1 1/h ID once", "[1 1 0 0 3600000]")
	p.expect("WAIT 1 10000", "1")
	p.expect("WAIT 2 50", "1")
	expectAll(t, p.do("INFO replication"), "role:master", "connected_slaves:1", "state=online")
	expectAll(t, r.do("INFO replication"), "role:slave", "master_link_status:up")
	r.expect("ROLE", "[slave 127.0.0.1 "+port(primary.addr)+" connected")
	r.expect("ZCARD large", "2000")
	for _, write := range []string{"THROTTLE k 1 1", "SET k v", "FLUSHALL", "POLICY DEL api", "CONFIG SET mode off", "EVAL return(redis.call('DEL','large')) 0"} {
		r.expect(write, "READONLY")
	}

	r.expect("REPLICAOF NO ONE", "OK")
	r.expect("LIMIT before api", "[1 3 1 ")
	r.expect("THROTTLE after 1 1/h ID once", "[1 1 0 0 3600000]")
	r.expect("THROTTLE after 1 1/h", "[0 ")
	r.expect("ACQUIRE leases 5000 1h PEEK", "[1 5000 3000 ")
	r.expect("EVALSHA "+sha+" 0", "7")

	// The old primary's pooled connections are closed, and its own changes are replaced.
	pooled, err := net.Dial("tcp", primary.addr)
	must(t, err)
	defer pooled.Close()
	p.expect("SET lost 1", "OK")
	p.expect("POLICY SET lost SLIDE 1 1", "OK")
	p.expect("REPLICAOF 127.0.0.1 "+port(replica.addr), "OK")
	if _, err := io.ReadAll(pooled); err != nil {
		t.Fatal(err)
	}
	r.expect("WAIT 1 10000", "1")
	p.expect("EXISTS lost before", "1")
	p.expect("POLICY LIST", "[api]")
}

func TestAnEmptyPrimaryDoesNotWipeItsReplica(t *testing.T) {
	primary := startLimitd(t)
	replica := startLimitd(t, "--replicaof", primary.addr)
	primary.client().expect("SLIDE spent 1 1h", "[1 ")
	primary.client().expect("WAIT 1 10000", "1")
	primary.stop(syscall.SIGKILL)
	startProcess(t, exec.Command(limitdProgram, "--listen", primary.addr, "--http", "off"))
	replica.awaitLog("another data set")
	r := replica.client()
	r.expect("EXISTS spent", "1")
	r.expect("REPLICAOF 127.0.0.1 "+port(primary.addr), "OK")
	eventually(t, "it obeyed", func() bool { return r.do("EXISTS spent") == "0" })
}

func TestAStoppedReplicaHoldsNothingUp(t *testing.T) {
	benchmark, primary := need(t, "redis-benchmark"), startLimitd(t)
	replica, p := startLimitd(t, "--replicaof", primary.addr), primary.client()
	p.expect("WAIT 1 10000", "1")
	replica.signal(syscall.SIGSTOP)
	run(t, benchmark, "-p", port(primary.addr), "-n", "600000", "-P", "100", "-r", "300000", "-q", "SLIDE", "__rand_int__", "9", "1h")
	p.expect("WAIT 1 50", "0")
	replica.signal(syscall.SIGCONT)
	p.expect("WAIT 1 20000", "1")
	replica.client().expect("DBSIZE", p.do("DBSIZE"))
}

func TestNodesProveThemselves(t *testing.T) {
	flags := append(tlsFlags(t), "--password", "secret", "--admin-password")
	primary := startLimitd(t, append(flags, "right")...)
	startLimitd(t, append(flags, "wrong", "--replicaof", primary.addr)...).awaitLog("passwords differ")
	startLimitd(t, append(flags, "right", "--replicaof", primary.addr)...).awaitLog(`msg="following the primary`)
	startLimitd(t, "--replicaof", startRedis(t)).awaitLog("a primary must be a limitd")

	// A node of another protocol.
	plain := startLimitd(t)
	conn, err := net.Dial("tcp", plain.addr)
	must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "REPLSYNC\r\n")
	_, err = io.ReadFull(conn, make([]byte, len("+OK\r\n")))
	must(t, err)
	fmt.Fprint(conn, "limitd\x00\x63", strings.Repeat("\x00", 17))
	plain.awaitLog("speaks protocol 99")
	connect(t, redis.Options{Addr: plain.addr}).expect("ROLE", "[master 0 []]")
}
