package collection

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
)

// checkShape returns the depth of n and its number of leaves.
func checkShape(t *testing.T, s *sequence, n *node) (depth, leaves int) {
	if n.branch == nil {
		for at, r := range n.refs[:n.width] {
			if s.cursorOf(r) != (cursor{n, at}) {
				t.Fatalf("%q does not know its leaf", s.entries.name(r))
			}
		}
		return 1, 1
	}
	for i, child := range n.children[:n.width] {
		below, more := checkShape(t, s, child)
		if last := child.width - 1; i > 0 && below != depth || child.parent != n || int(child.place) != i ||
			n.sizes[i] != child.size() || n.refs[i] != child.refs[last] || n.scores[i] != child.scores[last] {
			t.Fatalf("child %d of %d is out of step", i, n.width)
		}
		depth, leaves = below, leaves+more
	}
	return depth + 1, leaves
}

// model is a sorted set or a list as a slice, beside a Large that gets the same edits.
type model struct {
	Collection
	want []Entry
}

func (m *model) placeFor(e Entry) int {
	return sort.Search(len(m.want), func(i int) bool { return !m.want[i].Before(e) })
}

func (m *model) add(e Entry, front bool) {
	edit, position := Edit{Op: PushBack, Entry: Entry{Name: e.Name}}, len(m.want)
	if m.Kind == SortedSet {
		edit, position = Edit{Op: Set, Entry: e}, m.placeFor(e)
	} else if front {
		edit.Op, position = PushFront, 0
	}
	m.Apply(&edit, nil)
	m.want = slices.Insert(m.want, position, edit.Entry)
}

// rescore moves the member at a position, and checks where it is found.
func (m *model) rescore(t *testing.T, position int, by float64) {
	e := Entry{Name: m.want[position].Name, Score: m.want[position].Score + by}
	m.want = slices.Delete(m.want, position, position+1)
	m.add(e, false)
	if got, score, found := m.Rank(e.Name); !found || score != e.Score || got != m.placeFor(e) {
		t.Fatalf("%v is at %d with %v, not at %d", e, got, score, m.placeFor(e))
	}
	if got, want := m.CountBelow(e.Score), m.placeFor(Entry{Score: e.Score}); got != want {
		t.Fatalf("%d members are below %v, not %d", got, e.Score, want)
	}
}

func (m *model) remove(from, to int) {
	edit := Edit{Op: RemoveRange, From: from, To: to}
	if m.Kind == SortedSet && to-from == 1 && from%2 == 0 {
		edit = Edit{Op: Delete, Entry: m.want[from]}
	}
	m.Apply(&edit, nil)
	m.want = slices.Delete(m.want, from, to)
}

func TestALargeEqualsASlice(t *testing.T) {
	for _, kind := range []Kind{SortedSet, List} {
		random, m := rand.New(rand.NewPCG(1, 2)), model{Collection: Collection{Kind: kind, Large: Unpack(kind, nil)}}
		span := func(longest int) (from, to int) {
			from = random.IntN(len(m.want))
			return from, min(from+1+random.IntN(longest), len(m.want))
		}
		deepest := 0
		for _, phase := range []struct{ size, longestCut int }{{4000, 1}, {100, 1}, {4000, 1}, {0, 2000}, {4000, 1}, {0, 100}} {
			for step := 0; len(m.want) != phase.size; step++ {
				if len(m.want) < phase.size {
					score := []float64{random.Float64(), float64(step), float64(-step), 7, float64(random.IntN(50)), math.Inf(1)}[random.IntN(6)]
					m.add(Entry{Name: fmt.Sprint(random.Uint64()), Score: score}, step%3 == 0)
				} else {
					m.remove(span(phase.longestCut))
				}
				if len(m.want) > 0 && kind == SortedSet {
					m.rescore(t, random.IntN(len(m.want)), []float64{0, 1, -1, 0.001, -0.001, 20, -1000}[random.IntN(7)])
				}
				if len(m.want) == 0 || step%20 != 0 && phase.longestCut == 1 {
					continue
				}
				depth, leaves := checkShape(t, &m.Large.order, m.Large.order.root)
				deepest = max(deepest, depth)
				if leaves > 2+len(m.want)/10 {
					t.Fatalf("%d items take %d leaves", len(m.want), leaves)
				}
				var got []Entry
				from, to := span(500)
				m.Range(from, to, func(e Entry) bool {
					got = append(got, e)
					return len(got) < 400
				})
				if m.Len() != len(m.want) || !slices.Equal(got, m.want[from:min(to, from+400)]) {
					t.Fatalf("kind %d: items %d to %d of %d differ", kind, from, to, len(m.want))
				}
			}
		}
		if deepest < 3 {
			t.Fatalf("the tree was only %d deep", deepest)
		}
	}
}

func TestSearchFindsNamesAmongEqualScores(t *testing.T) {
	const size = 3000
	c := Collection{Kind: SortedSet}
	for _, i := range rand.New(rand.NewPCG(5, 6)).Perm(size) {
		c.Apply(&Edit{Op: Set, Entry: Entry{Name: fmt.Sprintf("%04d", i)}}, nil)
	}
	for want := range size + 1 {
		least := fmt.Sprintf("%04d", want)
		if got := c.Search(func(name string) bool { return name >= least }); got != want {
			t.Fatalf("found %s at %d", least, got)
		}
	}
}
