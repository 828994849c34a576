package table

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
)

// modelled is a table with a map beside it. A value starts with its expiry.
type modelled struct {
	*Table
	t      *testing.T
	values map[string][]byte
	used   atomic.Int64
}

func newModelled(t *testing.T) *modelled {
	w := &modelled{t: t, values: map[string][]byte{}}
	w.Table = New(&w.used)
	t.Cleanup(func() {
		w.Clear()
		if w.used.Load() != 0 {
			t.Errorf("a cleared table holds %d bytes", w.used.Load())
		}
	})
	return w
}

func expiryOf(value []byte) Time { return Time(binary.LittleEndian.Uint64(value)) }

func (w *modelled) Expiry(r Record) Time { return expiryOf(r.Value()) }
func (w *modelled) Removing(r Record)    { delete(w.values, string(r.Key())) }

func (w *modelled) find(key string) Entry {
	e := w.Find(Hash([]byte(key)), []byte(key))
	if want, ok := w.values[key]; ok != (e.Record != nil) || ok && !bytes.Equal(e.Value(), want) {
		w.t.Fatalf("%q: found %v, want %v with its value", key, e.Record != nil, ok)
	}
	return e
}

func (w *modelled) put(key string, expiry Time, padding int) {
	value := append(binary.LittleEndian.AppendUint64(nil, uint64(expiry)), bytes.Repeat([]byte{byte(expiry)}, padding)...)
	e := w.Put(w.find(key), Hash([]byte(key)), 7, []byte(key), value, expiry)
	w.values[key] = value
	if w.find(key).ref != e.ref || *e.Flags() != 7 {
		w.t.Fatalf("%q: Put returned another place than Find", key)
	}
}

func (w *modelled) remove(key string) {
	if e := w.find(key); e.Record != nil {
		w.Delete(e, Hash([]byte(key)))
		delete(w.values, key)
	}
}

func (w *modelled) sweepAll(horizon Time) {
	for range 2 { // the first pass may have begun under an earlier horizon
		for !w.Sweep(horizon, 1000, w) {
		}
	}
}

func TestTableAgreesWithAMap(t *testing.T) {
	w, random := newModelled(t), rand.New(rand.NewPCG(1, 1))
	var ahead Lookahead
	for step := range Time(200_000) {
		n := random.IntN(8000)
		key := fmt.Sprintf("%0*d", n%150, n)
		ahead.Add(w.Table, Hash([]byte(key)))
		ahead.Load()
		if shrinking := step/25_000%2 == 1; shrinking && random.IntN(20) > 0 {
			w.remove(key)
		} else {
			w.put(key, step+1+Time(random.IntN(20_000)), random.IntN(1<<random.IntN(12)))
		}
		if step%50 == 0 {
			w.Sweep(step, 100, w)
		}
		if step%5000 == 0 {
			w.sweepAll(step)
			for key, value := range w.values {
				w.find(key)
				if expiryOf(value) <= step {
					t.Fatalf("%q outlived a sweep", key)
				}
			}
			if r := w.Sample(random.Uint64()); !bytes.Equal(w.values[string(r.Key())], r.Value()) {
				t.Fatal("the sample is no record")
			}
		}
		if w.Len() != len(w.values) {
			t.Fatalf("length %d, want %d", w.Len(), len(w.values))
		}
	}
}

func TestScanSeesLastingKeysOnceWhileTheTableChanges(t *testing.T) {
	w := newModelled(t)
	for i := range 3000 {
		w.put(fmt.Sprint("lasting", i), Forever, 0)
	}
	seen := map[string]int{}
	for cursor, calls := uint64(0), 0; calls == 0 || cursor != 0; calls++ {
		for i := range 20_000 * (1 - calls%2) {
			w.put(fmt.Sprint("passing", i), 1, 0)
		}
		w.sweepAll(Time(calls % 2))
		cursor = w.Scan(cursor, func(r Record) { seen[string(r.Key())]++ })
	}
	for i := range 3000 {
		if n := seen[fmt.Sprint("lasting", i)]; n != 1 {
			t.Fatalf("key %d came %d times", i, n)
		}
	}
}

func TestMemoryFollowsTheRecords(t *testing.T) {
	w := newModelled(t)
	const keys = 100_000
	for i := range keys {
		w.put(fmt.Sprintf("%016d", i), Time(1+i%100), 5)
	}
	if perKey := w.used.Load() / keys; perKey > 47 {
		t.Fatalf("a record of 32 bytes takes %d", perKey)
	}
	w.sweepAll(99)
	if w.Len() != keys/100 || w.used.Load() > 100*keys/100 {
		t.Fatalf("%d records hold %d bytes", w.Len(), w.used.Load())
	}
	Trim(func() {})
	Trim(func() {})
	if pool.spare > keptSparePages+pagesPerChunk {
		t.Fatalf("%d unused pages stay resident", pool.spare)
	}
	for key := range w.values {
		w.find(key)
	}
	w.sweepAll(100)
	if w.used.Load() != 0 {
		t.Fatalf("an empty table holds %d bytes", w.used.Load())
	}
}

func TestReconsiderFindsExpiriesThatMovedWithoutNotice(t *testing.T) {
	w := newModelled(t)
	for _, padding := range []int{0, 2000} {
		w.put(fmt.Sprint(padding), 100, padding)
		w.find(fmt.Sprint(padding)).Value()[0] = 5
	}
	w.Reconsider()
	w.sweepAll(5)
	if w.Len() != 0 {
		t.Fatalf("%d records are left", w.Len())
	}
}
