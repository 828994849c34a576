package persist

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"limitd/engine"
)

// fencedFS is one database's view of the disk. After fence, whatever is left of that database can no
// longer change the files, so another can open them.
type fencedFS struct {
	vfs.FS
	// fatal gives the database up, and does not return.
	fatal  func(error)
	fenced atomic.Bool
	// activity counts the operations begun.
	activity atomic.Uint64

	pacing sync.Mutex
	pacer  *engine.Pacer
}

func newFencedFS(fs vfs.FS, fatal func(error)) *fencedFS {
	f := &fencedFS{fatal: fatal, pacer: engine.NewPacer()}
	f.FS = errorfs.Wrap(fs, errorfs.InjectorFunc(f.beforeOperation))
	return f
}

func (f *fencedFS) fence() { f.fenced.Store(true) }

func (f *fencedFS) beforeOperation(op errorfs.Op) error {
	f.activity.Add(1)
	if op.Kind == errorfs.OpFileWrite && f.pacing.TryLock() {
		// This is the only place where a compaction can be made to let requests run.
		f.pacer.Pause()
		f.pacing.Unlock()
	}
	if f.fenced.Load() && op.Kind != errorfs.OpFileClose && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		select {} // an error would only be tried again
	}
	return nil
}

// Lock does nothing, because the directory's own lock outlives each database.
func (*fencedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// OpenDir keeps the failure of a directory's Sync from Pebble, which would panic in a goroutine of its own.
func (f *fencedFS) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return fencedDir{dir, f.fatal}, nil
}

type fencedDir struct {
	vfs.File
	fatal func(error)
}

func (d fencedDir) Sync() error {
	if err := d.File.Sync(); err != nil {
		d.fatal(err)
	}
	return nil
}
