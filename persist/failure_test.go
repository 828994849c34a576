package persist_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"limitd/internal/fakeclock"
)

// failingDisk fails every write once its allowance is used up.
type failingDisk struct {
	*vfs.MemFS
	allowance atomic.Int64
	// taken is the bytes of the snapshots that Pebble took in. Unlike the folder's size, no compaction moves it.
	taken atomic.Int64
}

const healthy = 1 << 60

func newFailingDisk() *failingDisk {
	d := &failingDisk{MemFS: vfs.NewCrashableMem()}
	d.allowance.Store(healthy)
	return d
}

func (d *failingDisk) fs() vfs.FS {
	return errorfs.Wrap(d.MemFS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose && d.allowance.Add(-1) < 0 {
			return syscall.ENOSPC
		}
		if op.Kind == errorfs.OpLink {
			if info, err := d.Stat(op.Path); err == nil {
				d.taken.Add(info.Size())
			}
		}
		return nil
	}))
}

func (d *failingDisk) size(t *testing.T) (bytes int64) {
	names, err := d.List(dataDir + "/pebble")
	must(t, err)
	for _, name := range names {
		if info, err := d.Stat(dataDir + "/pebble/" + name); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// The disk fails from each operation of reopening and of a snapshot in turn.
func TestEveryPointOfFailure(t *testing.T) {
	for allowance, failed := int64(0), true; failed; allowance++ {
		clock, disk := fakeclock.New(fakeclock.Start), newFailingDisk()
		n := start(t, disk.fs(), clock)
		n.do("SLIDE a 9 1m")
		must(t, n.Save())
		n.stop()
		n = start(t, disk.fs(), clock)
		before := n.describe()
		n.do("SLIDE a 9 1m AND SLIDE b 9 1m")

		disk.allowance.Store(allowance)
		err := n.Save()
		restored := start(t, afterPowerLoss(disk.MemFS, uint64(allowance)), clock)
		failed = disk.allowance.Load() < 0
		if err == nil || restored.describe() != before {
			expectSame(t, restored.describe(), n.describe())
		}
		restored.stop()
		n.expect("SLIDE a 9 1m", "[1 9 6 ")

		disk.allowance.Store(healthy)
		if n.Save() != nil { // it may take one attempt to notice that a compaction failed
			must(t, n.Save())
		}
		restored = start(t, afterPowerLoss(disk.MemFS, 0), clock)
		expectSame(t, restored.describe(), n.describe())
		restored.stop()
		n.stop()
	}
}

func TestAFailingDiskIsLoud(t *testing.T) {
	clock, disk := fakeclock.New(fakeclock.Start), newFailingDisk()
	n := start(t, disk.fs(), clock)
	disk.allowance.Store(0)
	clock.Advance(3 * time.Second)
	n.expect("CONFIG SET mode off", "(error) MISCONF the change is in effect")
	n.expect("THROTTLE k 0 1", "[1 ")
	n.expect("SAVE", "(error) ERR the snapshot failed")
	for _, want := range []string{"rdb_last_bgsave_status:err", "snapshot_failures:2", "snapshot_exposure_ms:3000", "no space left"} {
		if info := n.do("INFO persistence").Text; !strings.Contains(info, want) {
			t.Errorf("%s is missing from %s", want, info)
		}
	}
	disk.allowance.Store(healthy)
	n.expect("SAVE", "OK")
	n.expect("LASTSAVE", "1799020803")
	start(t, afterPowerLoss(disk.MemFS, 0), clock).expect("CONFIG GET mode", `["mode" "off"]`)
}

func TestALongOutageEndsInAWholeCopy(t *testing.T) {
	clock, disk, random := fakeclock.New(fakeclock.Start), newFailingDisk(), newRandom(3)
	n := start(t, disk.fs(), clock)
	work := func() {
		for range 3000 {
			n.do("%s", randomCommand(random))
		}
	}
	work()
	must(t, n.Save())
	before := n.describe()

	disk.allowance.Store(0)
	work()
	// These keys come and go, and leave more news than may wait.
	n.do("SELECT 7")
	for i := range 25_000 {
		n.do("SLIDE %04000d 1 1", i)
		n.do("DEL %04000d", i-2500)
		if i%500 == 0 {
			n.host.Store.Tend(func() {})
		}
	}
	for allowance := int64(0); ; allowance += 3 + allowance/2 {
		disk.allowance.Store(allowance)
		err := n.Save()
		restored := start(t, afterPowerLoss(disk.MemFS, 0), clock)
		if err == nil || restored.describe() != before {
			expectSame(t, restored.describe(), n.describe())
			break
		}
		restored.stop()
	}
	if !strings.Contains(n.log.String(), "writing all data anew") {
		t.Fatal("there was no copy")
	}
	disk.allowance.Store(healthy)
	work()
	if n.Save() != nil {
		must(t, n.Save())
	}
	expectSame(t, start(t, afterPowerLoss(disk.MemFS, 0), clock).describe(), n.describe())
}

func TestOneEntryOfManyCostsLittle(t *testing.T) {
	for _, add := range []string{"ACQUIRE k 1e6 1h ID %d AND SLIDE k 1e6 1m", "HSET k %016d value", "ZADD k 1 %016d", "LPUSH k %016d"} {
		disk := newFailingDisk()
		n := start(t, disk.fs(), fakeclock.New(fakeclock.Start))
		for i := range 10_000 {
			n.do(add, i)
		}
		must(t, n.Save())
		whole := disk.taken.Swap(0)
		n.do(add, -1)
		n.do("EXPIRE k 100")
		must(t, n.Save())
		if change := disk.taken.Load(); change == 0 || change > whole/50 {
			t.Errorf("%s: one entry took %d bytes, and 10,000 took %d", add, change, whole)
		}
	}
}

func TestWhatIsGoneLeavesTheDisk(t *testing.T) {
	for name, remove := range map[string]func(*node, *fakeclock.Clock, *failingDisk) *node{
		"flushed": func(n *node, _ *fakeclock.Clock, _ *failingDisk) *node {
			n.do("FLUSHALL")
			return n
		},
		"expired": func(n *node, clock *fakeclock.Clock, _ *failingDisk) *node {
			clock.Advance(time.Minute)
			n.host.Store.Tend(func() {})
			return n
		},
		"expired while down": func(n *node, clock *fakeclock.Clock, disk *failingDisk) *node {
			n.stop()
			clock.Advance(time.Minute)
			return start(t, disk.fs(), clock)
		},
	} {
		clock, disk := fakeclock.New(fakeclock.Start), newFailingDisk()
		n := start(t, disk.fs(), clock)
		for i := range 3000 {
			n.do("SLIDE %d%01000d 1 1m", i, 0)
		}
		must(t, n.Save())
		n = remove(n, clock, disk)
		for begun := time.Now(); disk.size(t) > 100<<10; must(t, n.Save()) {
			if time.Since(begun) > 30*time.Second {
				t.Fatalf("%s: %d bytes stay", name, disk.size(t))
			}
		}
	}
}

func readTree(t *testing.T, root string) (all []byte) {
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var text []byte
			text, err = os.ReadFile(path)
			all = append(append(all, path...), text...)
		}
		return err
	}))
	return all
}

func TestADirectoryThatCannotBeReadIsLeftAlone(t *testing.T) {
	edit := func(pattern string, change func([]byte) []byte) func(string) error {
		return func(dir string) error {
			paths, err := filepath.Glob(filepath.Join(dir, pattern))
			for _, path := range paths {
				if text, readErr := os.ReadFile(path); change == nil {
					err = errors.Join(err, os.RemoveAll(path))
				} else {
					err = errors.Join(err, readErr, os.WriteFile(path, change(text), 0o600))
				}
			}
			return err
		}
	}
	for name, c := range map[string]struct {
		harm func(dir string) error
		want string
	}{
		"no database":       {edit("pebble", nil), "damaged"},
		"no tables":         {edit("pebble/*.sst", nil), "damaged"},
		"no manifest":       {edit("pebble/MANIFEST*", nil), "damaged"},
		"no Pebble markers": {edit("pebble/marker*", nil), "damaged"},
		"a short manifest":  {edit("pebble/MANIFEST*", func(b []byte) []byte { return b[:len(b)-5] }), "damaged"},
		"a changed key":     {edit("pebble/*.sst", func(b []byte) []byte { return bytes.Replace(b, []byte("key"), []byte("kez"), 1) }), "damaged"},
		"a newer format":    {edit("SNAPSHOT", func(b []byte) []byte { return bytes.Replace(b, []byte("format 1"), []byte("format 2"), 1) }), "newer limitd"},
		"too much data":     {func(string) error { return nil }, "--max-memory"},
	} {
		clock, dir := fakeclock.New(fakeclock.Start), t.TempDir()
		n, err := tryStart(t, vfs.Default, dir, clock, 1<<30)
		must(t, err)
		for i := range 1000 {
			n.do("SLIDE key%02000d 1 1m", i)
		}
		must(t, n.Save())
		n.stop()
		must(t, c.harm(dir))
		before, maxMemory := readTree(t, dir), int64(1<<30)
		if name == "too much data" {
			maxMemory = 1 << 20
		}
		if _, err := tryStart(t, vfs.Default, dir, clock, maxMemory); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", name, err)
		}
		if !bytes.Equal(readTree(t, dir), before) {
			t.Errorf("%s: the directory was changed", name)
		}
	}
}
