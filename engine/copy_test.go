package engine

import (
	"fmt"
	"testing"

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
