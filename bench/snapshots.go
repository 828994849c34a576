//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

var (
	limitdOnDisk = limitd.with("--data-dir", "data")
	redisWithLog = redis.with("--appendonly", "yes", "--appendfsync", "everysec")
)

func (w workload) on(server program, label string) workload {
	w.server, w.label = server, w.label+label
	return w
}

func snapshotScenarios() []scenario {
	// A run has to span several snapshots and a compaction.
	few, many := usual, usual
	few.keys, few.duration, many.duration = 100_000, 4*time.Second, 4*time.Second
	subject, other := throttle.on(limitdOnDisk, " with snapshots"), bucketScript.on(redisWithLog, " with AOF")
	return []scenario{
		{"snapshots", "snapshots on, pipeline 16, 100,000 live keys", compare(few, subject, rival{other, target{atLeast: 6}})},
		{"snapshots-million", "the same with 1,000,000 live keys", compare(many, subject, rival{workload: other})},
		{"restart", "the time to load 10,000,000 keys", restart},
		{"disk-level", "disk use over ten minutes of short-lived keys", diskLevel},
	}
}

// restart gives Redis its simplest limiter keys, those of INCREX, which load fastest.
func restart(b *bench) error {
	var entrants []*entrant
	for _, w := range []workload{throttle.on(limitdOnDisk, ""), increx} {
		e, err := b.enter(w, everyKeyOnce(manyKeys))
		if err != nil {
			return err
		}
		defer e.process.stop()
		if _, err := e.process.do("SAVE"); err != nil {
			return err
		}
		entrants = append(entrants, e)
	}
	var seconds [2][]float64
	for round := range min(b.rounds, 3) {
		for i, e := range entrants {
			progress("round %d: restarting %s", round+1, e.server)
			e.process.stop()
			start := time.Now()
			if err := b.launch(e.process); err != nil {
				return err
			}
			seconds[i] = append(seconds[i], time.Since(start).Seconds())
			if keys, err := e.process.keys(); keys != manyKeys {
				return errors.Join(fmt.Errorf("%s has %d keys", e.server, keys), err)
			}
			e.process.stop()
		}
	}
	rounds := len(seconds[0])
	b.judge("limitd loads 10,000,000 keys", median(rounds, func(i int) float64 { return seconds[0][i] }), " s", target{})
	b.judge("time to load: redis / limitd", median(rounds, func(i int) float64 { return seconds[1][i] / seconds[0][i] }), "x", target{atLeast: 1})
	return nil
}

func dirSize(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += float64(info.Size())
			}
		}
		return nil
	})
	return bytes
}

// diskLevel adds 20,000 new keys a second, which live for five seconds. Compactions make the size a sawtooth,
// so it compares peaks.
func diskLevel(b *bench) error {
	const seconds, perSecond = 600, 20_000
	p, err := b.start(limitdOnDisk)
	if err != nil {
		return err
	}
	defer p.stop()
	w := limit("THROTTLE", "THROTTLE user:000"+idField+" 1 1/5s")
	var sizes []float64
	for ticks := time.Tick(time.Second); len(sizes) < seconds; <-ticks {
		if _, err := drive(p, &w, everyKeyOnce(perSecond)); err != nil {
			return err
		}
		sizes = append(sizes, dirSize(p.dir)/(1<<20))
		if len(sizes)%30 == 0 {
			progress("%d s: %.1f MiB", len(sizes), sizes[len(sizes)-1])
		}
	}
	early, late := slices.Max(sizes[:seconds/3]), slices.Max(sizes[2*seconds/3:])
	b.judge("peak disk use in the last third", late, " MiB", target{})
	b.judge("peak disk use: last third / first third", late/early, "x", flat)
	return nil
}
