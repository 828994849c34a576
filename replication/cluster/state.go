package cluster

import (
	"bytes"
	"encoding/gob"
	"io"
	"maps"
	"sync"

	"github.com/hashicorp/raft"

	"limitd/engine/feed"
	"limitd/replication/backend"
)

// The versions of what Raft stores. Entries and snapshots are gob, so the names of their fields are part of the format.
const (
	entryFormat    = 2
	snapshotFormat = 1
)

// entry is one entry of Raft's log. It has one of its parts.
type entry struct {
	Format   int
	Topology *Topology
	Changes  []backend.Change
	File     *fileOffer
}

// outcome is what applying an entry gave.
type outcome struct {
	Index uint64
	// Outcomes has one for each change.
	Outcomes []backend.Outcome
	// Refusal is why the entry changed nothing.
	Refusal string
}

// fileOffer is a node's policy file.
type fileOffer struct {
	Node NodeID
	Text []byte
	// Digest is the text's. Forced says that it has changed while the node ran, or that an operator asked for it.
	Digest string
	Forced bool
}

// agreed is all that Raft holds.
type agreed struct {
	Format   int
	Index    uint64
	Topology *Topology
	// File is the policy file that applies, and FileDigests what each node's own file was when it last offered it.
	File        []byte
	FileDigests map[NodeID]string
	// Catalogs is the policies, modes and scripts that commands set. It is filled in a snapshot only.
	Catalogs feed.Changes
}

// state is Raft's state machine.
type state struct {
	cluster *Cluster

	mu sync.Mutex
	agreed
}

func encode(value any) []byte {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(value); err != nil {
		panic(err) // only the types of this package are encoded
	}
	return b.Bytes()
}

func decode(b []byte, into any) error { return gob.NewDecoder(bytes.NewReader(b)).Decode(into) }

func (s *state) applied() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Index
}

func (s *state) offered(id NodeID) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.FileDigests[id]
}

// Apply is for Raft.
func (s *state) Apply(log *raft.Log) any {
	defer s.cluster.changed.Raise()
	s.mu.Lock()
	defer s.mu.Unlock()
	result := outcome{Index: log.Index}
	e, err := readEntry(log.Data)
	if err != nil {
		s.cluster.fail(errUnknownFormat)
		return result
	}
	s.Index = log.Index
	switch {
	case e.Topology != nil && e.Topology.Version != s.Topology.Version+1:
		result.Refusal = "the topology has changed meanwhile"
	case e.Topology != nil:
		result.Refusal = s.adopt(e.Topology)
	case e.File != nil:
		result.Refusal = s.consider(e.File)
	}
	for i := range e.Changes {
		applied := s.cluster.host.Apply(&e.Changes[i])
		applied.Saved = true
		result.Outcomes = append(result.Outcomes, applied)
	}
	return result
}

func readEntry(data []byte) (e entry, err error) {
	err = decode(data, &e)
	switch {
	case err != nil || e.Format == entryFormat:
	case e.Format == 1:
		e.Changes, err = readFormat1Changes(data)
	default:
		err = errUnknownFormat
	}
	return e, err
}

func (s *state) adopt(t *Topology) (refusal string) {
	if err := t.check(); err != nil {
		s.cluster.Log.Error("ignoring a change to the cluster", "cause", err)
		return err.Error()
	}
	s.Topology = t
	s.cluster.adopt(t)
	return ""
}

const sharedFileName = "the cluster's policy file"

// consider lets the file that was changed last win. A node that joins, or starts with the file that it last offered,
// changes nothing, so nodes whose files differ do not fight.
func (s *state) consider(offer *fileOffer) (refusal string) {
	before, known := s.FileDigests[offer.Node]
	if offer.Forced || s.File == nil || known && before != offer.Digest {
		if err := s.cluster.Store.Policies().InstallText(sharedFileName, offer.Text); err != nil {
			return err.Error()
		}
		s.File = offer.Text
	}
	s.FileDigests[offer.Node] = offer.Digest
	return ""
}

func (s *state) hasFile(text []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Equal(s.File, text)
}

// Snapshot is for Raft.
func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.agreed
	all.FileDigests = maps.Clone(all.FileDigests)
	all.Catalogs = s.cluster.Store.CopyCatalogs()
	return &all, nil
}

// Persist is for Raft.
func (a *agreed) Persist(sink raft.SnapshotSink) error {
	if err := gob.NewEncoder(sink).Encode(a); err != nil {
		_ = sink.Cancel() // the first error says more
		return err
	}
	return sink.Close()
}

// Release is for Raft.
func (*agreed) Release() {}

// Restore is for Raft.
func (s *state) Restore(from io.ReadCloser) error {
	defer from.Close()
	defer s.cluster.changed.Raise()
	all := agreed{FileDigests: map[NodeID]string{}}
	if err := gob.NewDecoder(from).Decode(&all); err != nil {
		return err
	} else if all.Format != snapshotFormat {
		return errUnknownFormat
	} else if err := all.Topology.check(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.cluster.Store.ReplaceCatalogs(all.Catalogs); err != nil {
		return err
	}
	if all.File != nil {
		if err := s.cluster.Store.Policies().InstallText(sharedFileName, all.File); err != nil {
			return err
		}
	}
	s.agreed = all
	s.Catalogs = nil
	s.cluster.adopt(all.Topology)
	return nil
}
