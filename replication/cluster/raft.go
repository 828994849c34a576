package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"limitd/engine"
)

const (
	// raftTimeout is Raft's heartbeat and election time-out. An election must end well within a lease.
	raftTimeout = 300 * time.Millisecond
	// commitDelay is the longest before followers learn that an entry is committed.
	commitDelay = 15 * time.Millisecond
	dirName     = "cluster"
	idName      = "NODE"
)

// IsMember says whether a data directory is a cluster node's.
func IsMember(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, dirName, idName))
	return err == nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, dirName, name) }

func (c *Cluster) identify() (NodeID, error) {
	const size = 20
	text, err := os.ReadFile(c.path(idName))
	if id := strings.TrimSpace(string(text)); len(id) == 2*size {
		return NodeID(id), nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", errors.Join(fmt.Errorf("%s is damaged; give the node an empty data directory", c.path(idName)), err)
	}
	if c.Store.Stats().Keys != [engine.Databases]int{} || len(c.Store.CopyCatalogs()) > 0 {
		return "", fmt.Errorf("%s holds a single server's data, and a cluster node must start with an empty data directory", c.Dir)
	}
	var random [size]byte
	rand.Read(random[:])
	id, unfinished := hex.EncodeToString(random[:]), c.path(idName+".new")
	if err := os.MkdirAll(c.path(""), 0o700); err != nil {
		return "", err
	}
	file, err := os.Create(unfinished)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(id + "\n")
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return NodeID(id), os.Rename(unfinished, c.path(idName))
}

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

// greeting is a node's answer to one that looks for a cluster.
type greeting struct {
	Identity
	// InCluster says that it has Raft state.
	InCluster bool
}

func (c *Cluster) inCluster() bool { return c.raft.LastIndex() > 0 }

// bootstrap starts Raft with the first nodes, once it sees exactly as many as expected and none of them has a cluster. They
// all do, with the same configuration.
func (c *Cluster) bootstrap() {
	for waited := 0; c.Founders > 0 && !c.inCluster() && c.ctx.Err() == nil; waited++ {
		servers := []raft.Server{{ID: raft.ServerID(c.self.ID), Address: raft.ServerAddress(c.PeerAddress)}}
		var problems []error
		for _, address := range c.Join {
			var g greeting
			if err := c.ask(address, askGreeting, true, &g); err != nil {
				problems = append(problems, fmt.Errorf("%s: %w", address, err))
			} else if g.InCluster {
				return
			} else {
				servers = append(servers, raft.Server{ID: raft.ServerID(g.ID), Address: raft.ServerAddress(g.PeerAddress)})
			}
		}
		slices.SortFunc(servers, func(a, b raft.Server) int { return cmp.Compare(a.Address, b.Address) })
		if servers = slices.Compact(servers); len(servers) == c.Founders {
			err := c.raft.BootstrapCluster(raft.Configuration{Servers: servers}).Error()
			if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
				c.fail(fmt.Errorf("cannot found the cluster: %w", err))
			}
			return
		}
		if waited%50 == 10 {
			c.Log.Warn("waiting for exactly --bootstrap-expect nodes", "found", len(servers), "expected", c.Founders, "cause", errors.Join(problems...))
		}
		sleep(c.ctx, renewInterval)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
