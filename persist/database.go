package persist

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"limitd/engine"
)

// stallTimeout is how long one operation may take before the disk counts as failed.
const stallTimeout = time.Minute

var errStalled = errors.New("the disk has not answered for a minute")

// database is one opening of Pebble, which may be given up at any time.
//
// Pebble answers some disk errors by ending the process, and others by trying again without end. So
// each call runs in a goroutine of its own, and the first failure breaks the database. It is then
// closed, or if that is impossible cut off from the disk, and a new one is opened later.
type database struct {
	pebble  *pebble.DB
	options *pebble.Options
	fs      *fencedFS
	path    string
	// onFailure is told of the first error that no call returned.
	onFailure func()
	broken    atomic.Pointer[error]
	// alive ends when Pebble cannot even be closed, and ctx when it is to be closed.
	alive, ctx   context.Context
	kill, cancel context.CancelFunc
	cleaning     sync.WaitGroup
}

type openMode uint8

const (
	readOnly openMode = iota
	readWrite
	createNew
)

func openDatabase(fs vfs.FS, path string, mode openMode, onFailure func()) (*database, error) {
	db := &database{path: path, onFailure: onFailure}
	db.alive, db.kill = context.WithCancel(context.Background())
	db.fs = newFencedFS(fs, db.fatal)
	db.ctx, db.cancel = context.WithCancel(context.Background())
	db.options = &pebble.Options{
		FS: db.fs, FormatMajorVersion: pebbleFormat, ReadOnly: mode == readOnly, ErrorIfNotExists: mode != createNew,
		DisableWAL: true, Logger: db,
		EventListener: &pebble.EventListener{
			BackgroundError: db.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { db.fail(info.Details) },
		},
		// Nothing goes through the memtable, and nothing is read twice.
		MemTableSize: 256 << 10, CacheSize: 1 << 20,
		// Each snapshot adds to the manifest.
		MaxManifestFileSize: 256 << 10,
		MaxOpenFiles:        100,
	}
	db.options.Levels[0].BlockSize = 32 << 10
	db.options.TargetFileSizes[0] = 8 << 20
	db.options.Experimental.EnableColumnarBlocks = func() bool { return false }
	db.options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	compactions := newScheduler()
	db.options.Experimental.CompactionScheduler = compactions
	db.options.EnsureDefaults()
	err := db.call(func() (err error) {
		if db.pebble, err = pebble.Open(path, db.options); err == nil {
			compactions.Done()
		}
		return err
	})
	if err != nil {
		db.die(err)
		return nil, err
	}
	return db, nil
}

func (db *database) fail(err error) {
	if db.broken.CompareAndSwap(nil, &err) {
		db.onFailure()
	}
}

func (db *database) die(err error) {
	db.broken.CompareAndSwap(nil, &err)
	db.fs.fence()
	db.kill()
}

// err returns what broke the database, or nil.
func (db *database) err() error {
	if err := db.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// Infof is for Pebble, whose routine messages are of no use to an operator.
func (*database) Infof(string, ...any) {}

// Errorf is for Pebble, which also returns or reports the errors that matter.
func (*database) Errorf(string, ...any) {}

// Fatalf is for Pebble, which must not go on after it.
func (db *database) Fatalf(format string, args ...any) { db.fatal(fmt.Errorf(format, args...)) }

func (db *database) fatal(err error) {
	db.die(err)
	db.onFailure()
	select {}
}

// call runs f, and waits for it while there is hope.
func (db *database) call(f func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				db.die(fmt.Errorf("%v", cause))
			}
		}()
		done <- f()
	}()
	for activity := db.fs.activity.Load(); ; {
		select {
		case err := <-done:
			return err
		case <-db.alive.Done():
			return db.err()
		case <-time.After(stallTimeout):
			if db.fs.activity.Load() == activity {
				db.die(errStalled)
			}
			activity = db.fs.activity.Load()
		}
	}
}

func (db *database) close() {
	db.cancel()
	if db.alive.Err() != nil {
		return
	}
	// Every snapshot is on disk already, so an error here loses nothing.
	_ = db.call(func() error {
		db.cleaning.Wait()
		return db.pebble.Close()
	})
	db.fs.fence()
}

func (db *database) head() (h head, err error) {
	err = db.call(func() error {
		value, closer, err := db.pebble.Get(headKey)
		if err != nil {
			return fmt.Errorf("reading the snapshot's description: %w", err)
		}
		defer closer.Close()
		h, err = decodeHead(value)
		return err
	})
	return h, err
}

// apply makes an update durable, whole or not at all. It uses s, which is not to be used again if it
// fails.
func (db *database) apply(u *update, s *sorter) error {
	if err := db.err(); err != nil {
		return err
	}
	return db.call(func() error {
		path := db.fs.PathJoin(db.path, "incoming")
		// A crash can leave this name linked to a live table, which must not be overwritten.
		if err := db.fs.RemoveAll(path); err != nil {
			return err
		}
		file, err := db.fs.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), db.options.MakeWriterOptions(0, db.pebble.TableFormat()))
		w := tableWriter{update: u, sorter: s, table: table, pause: engine.NewPacer().Pause}
		if err = errors.Join(w.write(), table.Close()); err == nil {
			err = db.pebble.Ingest(db.ctx, []string{path})
		}
		if err != nil {
			_ = db.fs.Remove(path) // to free the space; the next attempt removes it too
		}
		return err
	})
}

// compact starts to rewrite the database without what was overwritten or deleted.
func (db *database) compact() {
	db.cleaning.Go(func() {
		if err := db.pebble.Compact(db.ctx, []byte{0}, []byte{0xff}, false); err != nil && db.ctx.Err() == nil {
			db.fail(err)
		}
	})
}

// size returns the bytes in the database's tables, or 0 if it is broken.
func (db *database) size() int64 {
	var bytes atomic.Int64
	_ = db.call(func() error { // err reports it
		bytes.Store(db.pebble.Metrics().Total().TablesSize)
		return nil
	})
	return bytes.Load()
}
