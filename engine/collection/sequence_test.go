package collection

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// checkShape returns the depth of s and its number of leaves.
func checkShape(t *testing.T, s *sequence) (depth, leaves int) {
	size := len(s.items)
	for i, child := range s.children {
		below, more := checkShape(t, child)
		if i > 0 && below != depth || s.sizes[i] != child.size || s.lasts[i] != child.last() {
			t.Fatalf("child %d of %d is out of step", i, len(s.children))
		}
		depth, leaves, size = below, leaves+more, size+child.size
	}
	if size != s.size || s.width() > maxWidth {
		t.Fatalf("a node of width %d counts %d of %d items", s.width(), s.size, size)
	}
	return depth + 1, max(leaves, 1)
}

func TestASequenceEqualsASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s sequence
	var model []float64
	span := func(longest int) (from, to int) {
		from = random.IntN(len(model))
		return from, min(from+1+random.IntN(longest), len(model))
	}
	deepest := 0
	for _, phase := range []struct{ size, longestCut int }{{6000, 1}, {100, 1}, {6000, 1}, {0, 3000}, {6000, 1}, {0, 100}} {
		for step := 0; len(model) != phase.size; step++ {
			if len(model) < phase.size {
				score := []float64{random.Float64(), float64(step), float64(-step)}[random.IntN(3)]
				want, _ := slices.BinarySearch(model, score)
				if got := s.search(func(e Entry) bool { return e.Score >= score }); got != want {
					t.Fatalf("found %v at %d, not %d", score, got, want)
				}
				s.insert(want, item{score: score})
				model = slices.Insert(model, want, score)
			} else {
				from, to := span(phase.longestCut)
				s.remove(from, to)
				model = slices.Delete(model, from, to)
			}
			if len(model) == 0 || step%20 != 0 && phase.longestCut == 1 {
				continue
			}
			depth, leaves := checkShape(t, &s)
			if deepest = max(deepest, depth); leaves > 2+len(model)/10 {
				t.Fatalf("%d items take %d leaves", len(model), leaves)
			}
			var got []float64
			from, to := span(500)
			s.walk(from, to, func(e Entry) bool {
				got = append(got, e.Score)
				return len(got) < 400
			})
			if s.size != len(model) || !slices.Equal(got, model[from:min(to, from+400)]) {
				t.Fatalf("items %d to %d of %d differ", from, to, len(model))
			}
		}
	}
	if deepest < 3 {
		t.Fatalf("the tree was only %d deep", deepest)
	}
}
