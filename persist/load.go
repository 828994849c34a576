package persist

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/engine/policy"
)

const (
	progressInterval = time.Second
	// checkEvery is how many records are loaded between two looks at the time.
	checkEvery = 1 << 12
)

// Load fills an empty store that runs on d.Clock, and follows its changes from then on. Nothing else may
// change the store meanwhile.
func (d *Dir) Load(ctx context.Context, store *engine.Store) error {
	d.writing <- struct{}{}
	defer func() { <-d.writing }()
	start := time.Now()
	follower := store.Feed().Follow()
	db := d.db
	defer d.closeDatabase()
	d.Log.Info("loading", "dir", d.Path, "snapshot", d.head.number)

	err := db.call(func() error { return d.restore(ctx, db, store.NewRestorer(d.head.maxMemory)) })
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, engine.ErrTooMuchData):
		return d.refusal(fmt.Errorf("it holds more than --max-memory (%d bytes); raise that", store.MaxMemory()))
	case errors.Is(err, policy.ErrMissingUse):
		return d.refusal(err)
	case err != nil:
		return d.refusal(damaged(err))
	}
	d.store = store
	d.follower = follower
	d.mayHaveGarbage = true
	d.health.start(d.Clock, d.head.at.Wall)
	keys := 0
	for _, n := range store.Stats().Keys {
		keys += n
	}
	d.Log.Info("loaded", "keys", keys, "took", time.Since(start).Round(time.Millisecond))
	return nil
}

func (d *Dir) restore(ctx context.Context, db *database, into *engine.Restorer) (err error) {
	all := d.head.generation.span()
	records, err := db.pebble.NewIter(&pebble.IterOptions{LowerBound: all.start, UpperBound: all.end})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	var change feed.Change
	count := 0
	reported := time.Now()
	for records.First(); records.Valid(); records.Next() {
		value, err := records.ValueAndErr()
		if err != nil {
			return err
		}
		if err := decodeChange(&change, records.Key(), value); err != nil {
			return err
		}
		if err := into.Add(&change); err != nil {
			return err
		}
		count++
		if count%checkEvery != 0 {
			continue
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Since(reported) >= progressInterval {
			reported = time.Now()
			done, _ := db.pebble.EstimateDiskUsage(all.start, records.Key())
			total, _ := db.pebble.EstimateDiskUsage(all.start, all.end)
			d.Log.Info("loading", "records", count, "percent", 100*done/max(total, 1))
		}
	}
	if err := records.Error(); err != nil {
		return err
	}
	return into.Finish()
}
