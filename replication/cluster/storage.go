package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"limitd/engine"
)

const (
	dirName = "cluster"
	idName  = "NODE"
)

// Storage is what a node keeps across restarts, apart from its keys.
type Storage struct {
	ID        NodeID
	Log       raft.LogStore
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore
	// Close, if not nil, is called when the node stops.
	Close func() error
}

// IsMember says whether a data directory is a cluster node's.
func IsMember(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, dirName, idName))
	return err == nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, dirName, name) }

// openFiles opens the storage in the data directory, and makes it if the node is new.
func (c *Cluster) openFiles() (*Storage, error) {
	id, err := c.identify()
	if err != nil {
		return nil, err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(c.path(""), 2, c.raftLogger())
	if err != nil {
		return nil, err
	}
	db, err := raftboltdb.New(raftboltdb.Options{Path: c.path("raft.db"), BoltOptions: &bbolt.Options{Timeout: time.Second}})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.path("raft.db"), err)
	}
	return &Storage{ID: id, Log: db, Stable: db, Snapshots: snapshots, Close: db.Close}, nil
}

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
	id := hex.EncodeToString(random[:])
	unfinished := c.path(idName + ".new")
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
