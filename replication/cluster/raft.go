package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const (
	// raftTimeout is Raft's heartbeat and election time-out. An election must end well within a lease.
	raftTimeout = 300 * time.Millisecond
	// commitDelay is the longest before followers learn that an entry is committed.
	commitDelay = 15 * time.Millisecond
)

func (c *Cluster) openRaft() (*raft.Raft, error) {
	// Raft's own messages come at each failed heartbeat. What they lead to is logged with the topology.
	logger := hclog.FromStandardLogger(slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug), &hclog.LoggerOptions{Name: "raft", Level: hclog.Warn})
	log, err := raftboltdb.New(raftboltdb.Options{Path: c.path("raft.db"), BoltOptions: &bbolt.Options{Timeout: time.Second}})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.path("raft.db"), err)
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(c.path(""), 2, logger)
	if err != nil {
		return nil, err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(c.self.ID), logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = raftTimeout, raftTimeout, raftTimeout
	config.CommitTimeout, config.ShutdownOnRemove = commitDelay, false
	config.SnapshotThreshold, config.TrailingLogs, config.SnapshotInterval = 256, 256, 10*time.Second
	transport := raft.NewNetworkTransportWithLogger(raftStream{c}, 3, callTimeout, logger)
	return raft.NewRaft(config, c.state, log, log, snapshots, persistentTransport{transport, c})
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
	return s.dial(string(address), forRaft)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
