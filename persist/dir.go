package persist

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"limitd/engine"
	"limitd/engine/feed"
)

// Config sets a Dir up.
type Config struct {
	Path string
	// FS is the real file system if it is nil.
	FS       vfs.FS
	Clock    engine.Clock
	Interval time.Duration
	Log      *slog.Logger
}

// Dir is a data directory in use. Open it, make a store on its Clock, Load that, and Run.
type Dir struct {
	Config
	lock io.Closer
	// wake asks Run for a snapshot now.
	wake chan struct{}

	// writing is held during a snapshot, and guards the fields down to the next gap. It is a channel because its holder
	// sleeps, and a wait for a mutex would stop the clock of a simulation.
	writing  chan struct{}
	db       *database // nil between a failure and the next attempt
	head     head
	store    *engine.Store
	follower *feed.Follower
	sorter   *sorter
	// needsCopy says that changes were lost, so that only a whole new copy makes a snapshot.
	needsCopy bool
	// committed is false until the first snapshot, which drops any copy that a crash cut short.
	committed bool
	// mayHaveGarbage says that there were writes since the last compaction of everything.
	mayHaveGarbage bool

	health health
}

const (
	databaseName = "pebble"
	dirMode      = 0o700
)

func (d *Dir) join(names ...string) string {
	return d.FS.PathJoin(append([]string{d.Path}, names...)...)
}

// Open locks the directory and reads which snapshot it holds. It makes a new one only where there is
// no trace of an old one, and changes nothing in one that it refuses.
func Open(config Config) (*Dir, error) {
	if config.FS == nil {
		config.FS = vfs.Default
	}
	d := &Dir{Config: config, wake: make(chan struct{}, 1), writing: make(chan struct{}, 1), sorter: &sorter{}}
	if err := d.takeLock(); err != nil {
		return nil, d.refusal(err)
	}
	if err := d.open(); err != nil {
		d.release()
		return nil, d.refusal(err)
	}
	d.Clock = engine.Resume(d.Clock, d.head.at)
	return d, nil
}

func (d *Dir) refusal(cause error) error {
	return fmt.Errorf("the data directory %s: %w", d.Path, cause)
}

func damaged(cause error) error {
	if errors.Is(cause, errNewerFormat) || strings.Contains(cause.Error(), "unknown format major version") {
		return errNewerFormat
	}
	if errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("%w; give limitd's user all of its files", cause)
	}
	return fmt.Errorf("it is damaged (%w); restore a backup, or move it away to start with no data", cause)
}

func (d *Dir) takeLock() (err error) {
	if err = d.FS.MkdirAll(d.Path, dirMode); err == nil {
		d.lock, err = d.FS.Lock(d.join("LOCK"))
	}
	if _, isFileError := errors.AsType[*fs.PathError](err); isFileError {
		return fmt.Errorf("%w; pick a directory that limitd's user can write", err)
	} else if err != nil {
		return fmt.Errorf("another process is using it (%w); stop that one, or give each its own", err)
	}
	return nil
}

func (d *Dir) open() error {
	marked, err := d.readMarker()
	if err != nil {
		return damaged(err)
	}
	if _, err := d.FS.Stat(d.join(databaseName)); errors.Is(err, fs.ErrNotExist) && marked == 0 {
		if err := d.create(); err != nil {
			return fmt.Errorf("cannot set it up: %w", err)
		}
	}
	if d.db, err = openDatabase(d.FS, d.join(databaseName), readOnly, func() {}); err != nil {
		return damaged(err)
	}
	if d.head, err = d.db.head(); err != nil {
		return damaged(err)
	}
	if d.head.number < marked {
		return damaged(fmt.Errorf("it holds snapshot %d, but %d was written", d.head.number, marked))
	}
	return nil
}

func (d *Dir) readMarker() (number uint64, err error) {
	file, err := d.FS.Open(d.join(markerName))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return 0, err
	}
	return decodeMarker(text)
}

// writeMarker overwrites in place, which needs no space. It need not be synced, because the marker may
// lag.
func writeMarker(disk vfs.FS, dir string, number uint64, sync bool) error {
	file, err := disk.OpenReadWrite(disk.PathJoin(dir, markerName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(encodeMarker(number), 0)
	if err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// create builds an empty snapshot under another name first. So a database that exists has one.
func (d *Dir) create() error {
	unfinished := d.join(databaseName + ".new")
	if err := errors.Join(d.FS.RemoveAll(unfinished), d.FS.MkdirAll(unfinished, dirMode)); err != nil {
		return err
	}
	db, err := openDatabase(d.FS, unfinished, createNew, func() {})
	if err != nil {
		return err
	}
	first := head{generation: firstGeneration, number: 1}
	first.at.Mono, first.at.Wall = d.Clock.Read()
	err = db.apply(&update{generation: first.generation, head: &first}, &sorter{})
	db.close()
	if err != nil {
		return err
	}
	if err := d.publish(unfinished, d.join(databaseName)); err != nil {
		return err
	}
	return errors.Join(writeMarker(d.FS, d.Path, first.number, true), d.syncDir(d.Path), d.syncDir(d.FS.PathDir(d.Path)))
}

// publish renames a finished directory, durably.
func (d *Dir) publish(from, to string) error {
	if err := d.FS.Rename(from, to); err != nil {
		return err
	}
	return d.syncDir(d.FS.PathDir(to))
}

func (d *Dir) syncDir(path string) error {
	dir, err := d.FS.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (d *Dir) closeDatabase() {
	if d.db != nil {
		d.db.close()
		d.db = nil
	}
}

func (d *Dir) release() {
	d.closeDatabase()
	_ = d.lock.Close() // the lock goes with the process anyway
}

// Close unlocks the directory. It writes no snapshot.
func (d *Dir) Close() {
	d.writing <- struct{}{}
	defer func() { <-d.writing }()
	d.follower = nil
	d.release()
}
