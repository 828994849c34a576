package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"limitd/engine/budget"
)

func numbered(i int) []byte { return fmt.Appendf(nil, "return %d", i) }

func keep(t *testing.T, add func([]byte) (*Script, error), source []byte) *Script {
	t.Helper()
	script, err := add(source)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func TestCacheFindsWhatItCompiled(t *testing.T) {
	c, source := newCache(), numbered(1)
	script := keep(t, c.Eval, source)
	const sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
	if script.SHA() != sha || c.Find([]byte(strings.ToUpper(sha))) != script || c.Find([]byte(sha[1:])) != nil {
		t.Errorf("the SHA-1 is %s, and Find does not go by it", script.SHA())
	}
	name := []byte(sha)
	if n := testing.AllocsPerRun(10, func() { keep(t, c.Eval, source); c.Find(name) }); n != 0 {
		t.Errorf("a hit allocates %v times", n)
	}
	clear(source)
	if script.Source() != "return 1" {
		t.Errorf("the source became %q", script.Source())
	}
	for _, add := range []func([]byte) (*Script, error){c.Eval, c.Load} {
		if _, err := add([]byte("return +")); err == nil || c.Len() != 1 {
			t.Errorf("a broken script gave %v and left %d scripts", err, c.Len())
		}
	}
	c.Flush()
	if c.Find(name) != nil || c.Len() != 0 || c.Bytes() != 0 {
		t.Errorf("Flush left %d scripts of %d bytes", c.Len(), c.Bytes())
	}
}

func TestCacheEvictsOnlyIdleEvalScripts(t *testing.T) {
	c := newCache()
	loaded, promoted, busy, idle := keep(t, c.Load, numbered(-1)), keep(t, c.Eval, numbered(-2)), keep(t, c.Eval, numbered(-3)), keep(t, c.Eval, numbered(-4))
	keep(t, c.Load, numbered(-2))
	keep(t, c.Load, numbered(-2))
	for i := range 3 * MaxEvalScripts {
		keep(t, c.Eval, numbered(i))
		c.Find([]byte(busy.SHA()))
	}
	for script, want := range map[*Script]bool{loaded: true, promoted: true, busy: true, idle: false} {
		if got := c.Find([]byte(script.SHA())) != nil; got != want {
			t.Errorf("%q is kept: %v", script.Source(), got)
		}
	}
	if got := slices.Collect(c.Loaded()); c.Len() != MaxEvalScripts+2 || !slices.Equal(got, []*Script{loaded, promoted}) {
		t.Errorf("%d scripts are kept, %d of them loaded", c.Len(), len(got))
	}
}

func TestCacheIsBoundedInBytes(t *testing.T) {
	c := newCache()
	c.loadedBytes = MaxLoadedBytes - 1<<20
	c.bytes.Store(c.loadedBytes)
	large := func(i int) []byte { return append(numbered(i), " --"+strings.Repeat("x", 400<<10)...) }
	keep(t, c.Load, large(0))
	if _, err := c.Load(large(1)); !errors.Is(err, ErrCacheFull) {
		t.Errorf("past the limit, Load gave %v", err)
	}
	keep(t, c.Load, large(0))

	c = newCache()
	for i := range 90 {
		keep(t, c.Eval, large(i))
	}
	if c.Bytes() > MaxEvalBytes || c.Bytes() < MaxEvalBytes-1<<20 {
		t.Errorf("Eval keeps %d bytes", c.Bytes())
	}
}

func TestCacheUnderConcurrentUse(t *testing.T) {
	c := newCache()
	var group sync.WaitGroup
	for _, add := range []func([]byte) (*Script, error){c.Eval, c.Eval, c.Load} {
		group.Go(func() {
			for i := range 700 {
				if script, err := add(numbered(i)); err != nil || script.Source() != string(numbered(i)) {
					t.Errorf("script %d: %v", i, err)
				} else if i%250 == 0 && c.Find([]byte(script.SHA())) != nil {
					c.Flush()
				}
			}
		})
	}
	group.Wait()
	c.Flush()
	if c.Bytes() != 0 {
		t.Errorf("%d bytes are left", c.Bytes())
	}
}

func newCache() *Cache { return NewCache(budget.New(new(atomic.Int64), new(atomic.Int64), 0)) }

func TestAnUnloadLeavesALoopOverTheLoadedWhole(t *testing.T) {
	c := newCache()
	var want, got []*Script
	for i := range 3 {
		loaded, err := c.Load(numbered(i))
		if err != nil {
			t.Fatal(err)
		}
		want = append(want, loaded)
	}
	for loaded := range c.Loaded() {
		c.Unload(loaded.SHA())
		got = append(got, loaded)
	}
	if !slices.Equal(got, want) || c.Len() != 0 {
		t.Errorf("the loop saw %d of 3 scripts, and left %d", len(got), c.Len())
	}
}

// Len returns how many scripts are kept.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.loaded) + len(c.evaluated)
}
