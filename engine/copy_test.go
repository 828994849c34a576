package engine

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"limitd/engine/feed"
	"limitd/internal/fakeclock"
)

func TestLargeValuesUnderOneTagAreCopiedInSmallParts(t *testing.T) {
	const keys, valueSize, partSize = 1500, 10 << 10, 32 << 10
	s := New(Config{Clock: fakeclock.New(fakeclock.Start), MaxMemory: 1 << 30})
	defer s.Close()
	var tx Tx
	s.Begin(&tx, AllShards, s.Now())
	for i := range keys {
		tx.Open(0, new(NewKey(fmt.Append(nil, "{tag}", i)))).SetText(make([]byte, valueSize), NoExpiry)
	}
	tx.End()
	copied := map[string]bool{}
	for part := range s.Copy(AllShards, partSize, func() {}) {
		if len(part) > 2*partSize+valueSize+100 {
			t.Fatalf("a part has %d bytes", len(part))
		}
		for c := range part.All() {
			if copied[string(c.Key)] {
				t.Fatalf("%s came twice", c.Key)
			}
			copied[string(c.Key)] = true
		}
	}
	if len(copied) != keys {
		t.Errorf("%d keys came", len(copied))
	}
}

func TestAMirrorKeepsNothingThatItHasAppliedAlive(t *testing.T) {
	s := New(Config{Clock: fakeclock.New(fakeclock.Start), MaxMemory: 1 << 30})
	defer s.Close()
	m, key := s.NewMirror(), NewKey([]byte("k"))
	changes := feed.Changes{}.With(feed.OpPut, keySpace(0), key.slot, key.Name, []byte{byte(String)}, make([]byte, 1<<20))
	delivered := weak.Make(&changes[0])
	if err := m.Apply(&Delivery{Changes: changes, Shards: AllShards}); err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	if delivered.Value() != nil {
		t.Error("the delivery is still held")
	}
	runtime.KeepAlive(m)
}
