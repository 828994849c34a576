//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"
)

const manyKeys = 10_000_000

func memoryScenarios() []scenario {
	return []scenario{
		{"memory-bucket", "resident memory for 16-byte keys with the same numbers",
			footprint(throttle, manyKeys, 1, target{atMost: 48})},
		{"memory-log", "resident memory for 100,000 logs of 100 entries",
			footprint(slide, 100_000, 100, target{atMost: 700})},
		{"growth", "the slowest reply while 10,000,000 keys come and go", growth("keys apart", key)},
		{"growth-one-tag", "the same with all keys under one hash tag", growth("one hash tag", taggedKey)},
		{"allocations", "heap allocations for decisions on existing keys", allocations},
	}
}

// fill starts a server, and makes that many calls on each of that many keys.
func (b *bench) fill(w workload, keys, callsPerKey int) (*entrant, error) {
	e, err := b.enter(w, everyKeyOnce(keys))
	if err != nil {
		return nil, err
	}
	if more := everyKeyOnce(keys); callsPerKey > 1 {
		more.calls *= callsPerKey - 1
		var m measurement
		m, err = drive(e.process, &w, more)
		if err == nil && m.unusual > 0 {
			err = fmt.Errorf("%d calls were denied", m.unusual)
		}
	}
	if live, countErr := e.process.keys(); live != keys {
		err = errors.Join(err, countErr, fmt.Errorf("%d of %d keys are live", live, keys))
	}
	if err = errors.Join(err, e.weigh(keys)); err != nil {
		e.process.stop()
	}
	return e, err
}

// footprint divides the whole process's resident memory by its keys.
func footprint(w workload, keys, callsPerKey int, t target) func(*bench) error {
	return func(b *bench) error {
		e, err := b.fill(w, keys, callsPerKey)
		if err != nil {
			return err
		}
		defer e.process.stop()
		resident, err := residentBytes(e.process.pid())
		b.judge(fmt.Sprintf("resident memory a key: %s, %d keys of %d calls", e.title(), keys, callsPerKey), resident/float64(keys), " B", t)
		return err
	}
}

func slowest(m measurement) float64 { return float64(m.latency.Max()) / 1000 }

func growth(label, key string) func(*bench) error {
	const lifetime = 25 * time.Second
	noStall := target{atMost: 25}
	return func(b *bench) error {
		p, err := b.start(limitd)
		if err != nil {
			return err
		}
		defer p.stop()
		progress("adding %d keys that live for %s", manyKeys, lifetime)
		add := limit("THROTTLE", fmt.Sprintf("THROTTLE %s 1 1/%s", key, lifetime))
		m, err := drive(p, &add, everyKeyOnce(manyKeys))
		if err != nil {
			return err
		}
		live, err := p.keys()
		if live != manyKeys {
			return errors.Join(fmt.Errorf("keys expired before all were added: %d are live", live), err)
		}
		b.judge("slowest reply while growing, "+label, slowest(m), " ms", noStall)

		// Other keys of the same shards stay busy until the last of these is gone, and for as long
		// again as it takes to give the memory back.
		probe, l, worst := limit("THROTTLE", "THROTTLE "+key+"x 1000000 1000000"), usual, 0.0
		l.keys, l.duration = 1000, time.Second
		for after, seconds := 0, 0; after < 5; seconds++ {
			if m, err = drive(p, &probe, l); err != nil {
				return err
			}
			live, err = p.keys()
			if err != nil || seconds > 120 {
				return errors.Join(fmt.Errorf("%d keys are left", live), err)
			}
			worst = max(worst, slowest(m))
			if live <= l.keys {
				after++
			}
			progress("%d keys are left", live)
		}
		b.judge("slowest reply while they expire, "+label, worst, " ms", noStall)
		resident, err := residentBytes(p.pid())
		b.judge("resident memory afterwards, "+label, resident/(1<<20), " MiB", target{})
		return err
	}
}

func allocations(b *bench) error {
	e, err := b.enter(throttle, usual)
	if err != nil {
		return err
	}
	defer e.process.stop()
	const counter = "go_memstats_mallocs_total"
	before, err := e.process.metric(counter)
	if err != nil {
		return err
	}
	l := usual
	l.calls = 5_000_000
	if _, err := drive(e.process, &throttle, l); err != nil {
		return err
	}
	after, err := e.process.metric(counter)
	// The connections and the scrape allocate a few thousand times.
	b.judge("allocations in 1,000 decisions, with 50 connects and a scrape", 1000*(after-before)/float64(l.calls), "", target{atMost: 2})
	return err
}
