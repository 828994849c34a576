package cluster

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// raftTimeout is Raft's heartbeat and election timeout. An election must end well within a lease.
	raftTimeout = 300 * time.Millisecond
	// commitDelay is the longest before followers learn that an entry is committed.
	commitDelay = 15 * time.Millisecond
)

// raftLogger logs at debug level, since Raft writes a line for each failed heartbeat. What follows from those is logged with
// the topology.
func (c *Cluster) raftLogger() hclog.Logger {
	return hclog.FromStandardLogger(slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug), &hclog.LoggerOptions{Name: "raft", Level: hclog.Warn})
}

func (c *Cluster) openRaft() (*raft.Raft, error) {
	logger := c.raftLogger()
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(c.self.ID)
	config.Logger = logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.CommitTimeout = commitDelay
	config.ShutdownOnRemove = false
	config.SnapshotThreshold, config.TrailingLogs = 256, 256
	config.SnapshotInterval = 10 * time.Second
	// One call in flight turns Raft's pipelining off. A pipeline deadlocks if a follower refuses an entry while two more are being sent.
	transport := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: raftStream{c}, MaxPool: 3, MaxRPCsInFlight: 1, Timeout: callTimeout, Logger: logger,
	})
	r, err := raft.NewRaft(config, c.state, c.Storage.Log, c.Storage.Stable, c.Storage.Snapshots, persistentTransport{transport, c})
	if err != nil {
		transport.Close()
	}
	return r, err
}

func (c *Cluster) isVoter(id raft.ServerID, address raft.ServerAddress) bool {
	return slices.Contains(c.raft.GetConfiguration().Configuration().Servers, raft.Server{ID: id, Address: address})
}

// persistentTransport keeps trying to send the log to a node that is away. Raft itself would wait longer after each failure,
// up to ten seconds, and the node would be useless for that long after its return.
type persistentTransport struct {
	*raft.NetworkTransport
	cluster *Cluster
}

func (t persistentTransport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	c, isHeartbeat := t.cluster, request.PrevLogEntry == 0 && len(request.Entries) == 0
	for {
		err := t.NetworkTransport.AppendEntries(id, to, request, response)
		if err == nil || isHeartbeat {
			return err
		}
		sleep(c.ctx, redialDelay)
		if c.Leader() != c.self.ID || c.ctx.Err() != nil || c.raft.CurrentTerm() != request.Term || !c.isVoter(id, to) {
			return err
		}
	}
}

// raftStream carries Raft over the peers' port. Its addresses are names, which each dial resolves again.
type raftStream struct{ *Cluster }

type namedAddress string

func (namedAddress) Network() string  { return "tcp" }
func (a namedAddress) String() string { return string(a) }

func (s raftStream) Addr() net.Addr { return namedAddress(s.PeerAddress) }
func (raftStream) Close() error     { return nil }

func (s raftStream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.raftConns:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s raftStream) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, err := s.dial(s.ctx, string(address), forRaft)
	if err != nil {
		return nil, err
	}
	return s.newRaftConn(conn), nil
}

// raftConn is a connection that closes when the node stops, which Raft's transport does not see to.
type raftConn struct {
	net.Conn
	cancel context.CancelFunc
	// released is closed once Raft has closed the connection.
	released <-chan struct{}
}

func (c *Cluster) newRaftConn(conn net.Conn) raftConn {
	open, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(c.ctx, func() { conn.Close() })
	return raftConn{conn, func() { stop(); cancel() }, open.Done()}
}

func (c raftConn) Close() error {
	c.cancel()
	return c.Conn.Close()
}

// serveRaft returns once Raft is done with a connection that a peer has opened.
func (c *Cluster) serveRaft(accepted net.Conn) {
	conn := c.newRaftConn(accepted)
	select {
	case c.raftConns <- conn:
		<-conn.released
	case <-c.ctx.Done():
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
