package e2e

import (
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
