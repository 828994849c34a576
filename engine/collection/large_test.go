package collection

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

func randomEdit(random *rand.Rand, kind Kind, p Packed) *Edit {
	n := random.IntN(400)
	edit := &Edit{Op: Set, Entry: Entry{Name: strings.Repeat(fmt.Sprint(n), []int{0, 1, 1, 9, 42, 83, 200}[n%7])}}
	_, _, exists := p.find(kind, edit.Name, new(Entry))
	switch choice := random.IntN(20); {
	case choice == 0 && kind != Hash && p.len() > 0:
		from := random.IntN(p.len())
		return &Edit{Op: RemoveRange, From: from, To: min(from+1+random.IntN(10), p.len())}
	case kind == List:
		edit.Op = PushFront + Op(choice%2)
	case choice < 4 && exists:
		edit.Op = Delete
	case kind == Hash:
		edit.Value = strings.Repeat("v", random.IntN(choice*choice+1))
	default:
		edit.Score = float64(choice)
	}
	return edit
}

func TestALargeFollowsAPackedAndTakesEditsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for kind := range List + 1 {
		var packed Packed
		large := Unpack(kind, nil)
		for round := range 100 {
			var undo Undo
			before := bytes.Clone(packed)
			for range 20 {
				edit := randomEdit(random, kind, packed)
				packed = packed.apply(kind, edit)
				large.apply(edit, &undo)
			}
			if round%3 == 2 {
				undo.TakeBack()
				packed = before
			}
			want := Unpack(kind, packed)
			if large.len() != packed.len() || large.PackedSize() != want.PackedSize() || kind != Hash && !bytes.Equal(large.AppendPacked(nil), packed) {
				t.Fatalf("kind %d differs in round %d", kind, round)
			}
			if kind == List {
				continue
			}
			(&Collection{Kind: kind, Packed: packed}).Range(0, packed.len(), func(e Entry) bool {
				if got, found := large.get(e.Name); !found || got != e {
					t.Fatalf("kind %d has %v for %v in round %d", kind, got, e, round)
				}
				return true
			})
		}
	}
}

func TestALargeHashEqualsAMap(t *testing.T) {
	random, c, want := rand.New(rand.NewPCG(7, 8)), Collection{Kind: Hash, Large: Unpack(Hash, nil)}, map[string]string{}
	for _, deletesInTen := range []int{1, 5, 9, 0} {
		for step := range 30_000 {
			edit := Edit{Op: Set, Entry: Entry{Name: fmt.Sprint(random.IntN(10_000)), Value: fmt.Sprint(step * step)}}
			value, exists := want[edit.Name]
			if got, found := c.Get(edit.Name); found != exists || got.Value != value {
				t.Fatalf("%s is %q, not %q", edit.Name, got.Value, value)
			}
			want[edit.Name] = edit.Value
			if random.IntN(10) < deletesInTen {
				edit.Op = Delete
				delete(want, edit.Name)
			}
			c.Apply(&edit, nil)
		}
		got, visits := map[string]string{}, 0
		c.Range(0, c.Len(), func(e Entry) bool {
			got[e.Name], visits = e.Value, visits+1
			return true
		})
		if c.Len() != len(want) || visits != len(want) || !maps.Equal(got, want) {
			t.Fatalf("a hash of %d fields counts %d and lists %d", len(want), c.Len(), visits)
		}
	}
}

// numberedEdit adds an entry whose name has that length.
func numberedEdit(kind Kind, n, length int) *Edit {
	e := Entry{Name: fmt.Sprintf("%0*d", length, n)}
	if kind == List {
		return &Edit{Op: PushBack, Entry: e}
	}
	e.Score = float64(n * 7919 % 1000)
	return &Edit{Op: Set, Entry: e}
}

// thinned returns a Large that has had that many entries, and has lost some of them.
func thinned(kind Kind, entries, length, lost int) *Large {
	l := Unpack(kind, nil)
	for n := range entries {
		l.apply(numberedEdit(kind, n, length), nil)
	}
	for n := range lost {
		edit, position := numberedEdit(kind, n, length), n*7919%l.len()
		edit.Op = Delete
		if kind == List {
			edit = &Edit{Op: RemoveRange, From: position, To: position + 1}
		}
		l.apply(edit, nil)
	}
	return l
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestFootprintCoversTheHeap(t *testing.T) {
	// noise is what the runtime may allocate meanwhile.
	const noise = 64 << 10
	for kind := range List + 1 {
		for _, c := range []struct{ copies, entries, length, lost int }{
			{2000, 2, 1500, 0}, {200, 130, 9, 0}, {1, 40_000, 9, 0}, {1, 40_000, 36, 19_000}, {1, 10_000, 300, 5000},
		} {
			all, charged, before := make([]*Large, c.copies), int64(0), liveHeap()
			for i := range all {
				all[i] = thinned(kind, c.entries, c.length, c.lost)
				charged += all[i].Footprint()
			}
			if taken := liveHeap() - before; taken > charged+noise || charged > taken*5/4 {
				t.Errorf("kind %d, %+v: takes %d bytes and is charged %d", kind, c, taken, charged)
			}
			runtime.KeepAlive(all)
		}
	}
}

func TestALargeGivesMemoryBack(t *testing.T) {
	for kind := range List + 1 {
		for _, c := range []struct{ length, left, percent int }{{9, 100, 600}, {300, 100, 600}, {200, 5500, 160}, {200, 3000, 200}} {
			shrunk, fresh := thinned(kind, 10_000, c.length, 10_000-c.left).Footprint(), thinned(kind, c.left, c.length, 0).Footprint()
			if 100*shrunk > int64(c.percent)*fresh {
				t.Errorf("kind %d, %+v: keeps %d bytes, where a new one takes %d", kind, c, shrunk, fresh)
			}
		}
	}
}

// A copy of a Large that fills the memory would not fit beside it.
func TestNoRemovalAllocatesMuch(t *testing.T) {
	l := thinned(List, 20_000, 200, 0)
	full := uint64(l.Footprint())
	var before, after runtime.MemStats
	for runtime.ReadMemStats(&before); l.len() > 0; before = after {
		l.apply(&Edit{Op: RemoveRange, From: l.len()/2 - 50, To: l.len()/2 + 50}, nil)
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > full/8 {
			t.Fatalf("with %d elements left, a removal allocates %d bytes beside %d", l.len(), after.TotalAlloc-before.TotalAlloc, full)
		}
	}
}

func TestARemovalGivesMemoryBackWhileASweepIsUnderWay(t *testing.T) {
	l := thinned(List, 1000, 200, 400)
	if l.entries.draining == 0 {
		t.Fatal("no sweep is under way")
	}
	for n := l.len(); n < 20_000; n++ {
		l.apply(numberedEdit(List, n, 200), nil)
	}
	l.apply(&Edit{Op: RemoveRange, From: 6000, To: l.len()}, nil)
	if shrunk, fresh := l.Footprint(), thinned(List, l.len(), 200, 0).Footprint(); shrunk > fresh*3/2 {
		t.Errorf("keeps %d bytes, where a new one takes %d", shrunk, fresh)
	}
}
