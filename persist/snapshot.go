package persist

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/engine/limiter"
)

const (
	// retryInterval is the pace of attempts while snapshots fail.
	retryInterval = time.Second
	// maxKeptChanges is how many changes' worth of memory a sorter keeps when they are few again.
	maxKeptChanges = 1 << 12
	copyPartSize   = 8 << 20
	// garbageAllowance is the disk space beyond the data's that is not worth a compaction.
	garbageAllowance = 1 << 20
)

var (
	errNotLoaded = errors.New("the data is not loaded")
	errTooSlow   = errors.New("changes come faster than the disk takes a whole copy")
)

// Run takes a snapshot every interval until ctx ends.
func (d *Dir) Run(ctx context.Context) {
	timer := time.NewTimer(d.Interval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-d.wake:
		case <-d.store.Feed().Piling():
		}
		timer.Reset(d.Interval)
		if d.Save() != nil {
			select {
			case <-ctx.Done():
			case <-time.After(retryInterval):
				d.SaveSoon()
			}
		}
	}
}

// SaveSoon has Run take a snapshot now.
func (d *Dir) SaveSoon() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// Save returns once all changes made before the call are on disk. Calls that wait together share one
// snapshot.
func (d *Dir) Save() error {
	before := d.health.attempts.Load()
	d.writing <- struct{}{}
	defer func() { <-d.writing }()
	if d.health.attempts.Load() > before {
		return d.Status().Err
	}
	return d.save()
}

func (d *Dir) save() error {
	if d.follower == nil {
		return errNotLoaded
	}
	began := d.health.begin()
	err := d.snapshot()
	if err != nil {
		d.closeDatabase()
		d.sorter = &sorter{}
	}
	d.health.end(began, err, d.Log)
	return err
}

func (d *Dir) snapshot() (err error) {
	if d.db == nil {
		if err := d.probe(); err != nil {
			return err
		}
		if d.db, err = openDatabase(d.FS, d.join(databaseName), readWrite, d.SaveSoon); err != nil {
			return err
		}
		// An attempt that failed may still have reached the disk. If that was the end of a copy, the
		// next copy must not start by dropping it.
		onDisk, err := d.db.head()
		if err != nil {
			return err
		}
		d.head.generation = onDisk.generation
	}
	batches, lost := d.follower.Next(engine.NewPacer().Pause)
	d.needsCopy = d.needsCopy || lost
	if d.needsCopy {
		d.follower.Done(batches)
		return d.copyAll()
	}
	if d.isCurrent(batches) {
		d.compactIfIdle()
		return d.db.err()
	}
	return d.commit(batches, d.head.generation)
}

// probe tries the disk before Pebble does, because a database that is given up leaks its memory.
func (d *Dir) probe() error {
	const roomToOpen = 512 << 10
	path := d.join("probe")
	file, err := d.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, roomToOpen))
	return cmp.Or(err, file.Sync(), file.Close(), d.FS.Remove(path), d.syncDir(d.Path))
}

// isCurrent says whether the disk has nothing to learn from batches. A step of the wall clock is news,
// because it is by that clock that a restart knows how long it was down.
func (d *Dir) isCurrent(batches []*feed.Batch) bool {
	now, then := timeOf(batches[0]), d.head.at
	step := now.Wall - then.Wall - (now.Mono - then.Mono)
	return len(batches) == 1 && len(batches[0].Parts) == 0 && max(step, -step) < 10*limiter.Millisecond
}

// compactIfIdle compacts an idle database that is much larger than its data. Pebble does so by itself only under
// writes.
func (d *Dir) compactIfIdle() {
	if cap(d.sorter.places) > maxKeptChanges {
		d.sorter = &sorter{}
	}
	if d.mayHaveGarbage && d.db.size() > 2*d.store.UsedMemory()+garbageAllowance {
		d.db.compact()
	}
	d.mayHaveGarbage = false
}

func (d *Dir) updateFrom(batches []*feed.Batch, g generation) *update {
	u := &update{generation: g, number: d.head.number + 1}
	for _, r := range batches {
		u.parts = append(u.parts, r.Parts...)
	}
	return u
}

// commit completes a snapshot of generation g with batches.
func (d *Dir) commit(batches []*feed.Batch, g generation) error {
	u := d.updateFrom(batches, g)
	u.head = &head{g, u.number, timeOf(batches[len(batches)-1]), d.store.MaxMemory()}
	if g != d.head.generation || !d.committed {
		u.drop = g.other()
	}
	if err := d.db.apply(u, d.sorter); err != nil {
		return err
	}
	d.follower.Done(batches)
	d.head = *u.head
	d.needsCopy = false
	d.mayHaveGarbage = true
	d.committed = true
	return d.db.call(func() error { return writeMarker(d.FS, d.Path, u.number, false) })
}

// copyAll writes the whole store as the other generation. The last good snapshot counts until the new one
// is complete.
func (d *Dir) copyAll() error {
	d.Log.Info("writing all data anew, in place of the changes that have piled up")
	next := d.head.generation.other()
	pause := engine.NewPacer().Pause
	if err := d.db.apply(&update{generation: next, drop: next}, d.sorter); err != nil {
		return err
	}
	for part := range d.store.Copy(engine.AllShards, copyPartSize, pause) {
		batches, lost := d.follower.Next(pause)
		if lost {
			return errTooSlow
		}
		u := d.updateFrom(batches, next)
		u.parts = append([]feed.Changes{part}, u.parts...)
		if err := d.db.apply(u, d.sorter); err != nil {
			return err
		}
		d.follower.Done(batches)
		d.head.number++
	}
	batches, lost := d.store.AfterCopy(d.follower, engine.AllShards, pause)
	if lost {
		return errTooSlow
	}
	return d.commit(batches, next)
}

func timeOf(b *feed.Batch) engine.Instant { return engine.Instant{Mono: b.Mono, Wall: b.Wall} }
