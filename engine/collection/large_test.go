package collection

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomEdit(random *rand.Rand, kind Kind, p Packed) *Edit {
	edit := &Edit{Op: Set, Entry: Entry{Name: fmt.Sprint(random.IntN(400))}}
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
		edit.Value = fmt.Sprint(choice)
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
			var undo []func()
			before := bytes.Clone(packed)
			for range 20 {
				edit := randomEdit(random, kind, packed)
				packed = packed.apply(kind, edit)
				large.apply(edit, &undo)
			}
			if round%3 == 2 {
				for _, step := range slices.Backward(undo) {
					step()
				}
				packed = before
			}
			want := Unpack(kind, packed)
			if large.len() != packed.len() || large.text != want.text || kind != Hash && !bytes.Equal(large.AppendPacked(nil), packed) {
				t.Fatalf("kind %d differs in round %d", kind, round)
			}
			(&Collection{Kind: kind, Packed: packed}).Range(0, packed.len(), func(e Entry) bool {
				if got, found := large.get(e.Name); kind != List && (!found || got != e) {
					t.Fatalf("kind %d has %v for %v in round %d", kind, got, e, round)
				}
				return true
			})
		}
	}
}
