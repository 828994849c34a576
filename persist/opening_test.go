package persist

import (
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// A compaction that outlives a failed opening panics in a goroutine of Pebble's own, which ends the test too.
func TestAnOpeningThatFailsLeavesNoCompaction(t *testing.T) {
	const tables = 10
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	due := vfs.NewCrashableMem()
	db, err := openDatabase(due, "db", createNew, func() {})
	must(err)
	db.close()
	raw, err := pebble.Open("db", &pebble.Options{FS: due, Logger: db, DisableWAL: true, DisableAutomaticCompactions: true})
	must(err)
	for range tables {
		must(raw.Set([]byte("key"), nil, pebble.NoSync))
		must(raw.Flush())
	}
	must(raw.Close())

	for range 20 {
		for allowance, opened := int64(0), false; !opened; allowance++ {
			var writes atomic.Int64
			disk := due.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 2))})
			db, err := openDatabase(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose && writes.Add(1) > allowance {
					return syscall.ENOSPC
				}
				return nil
			})), "db", readWrite, func() {})
			opened = err == nil
			if opened {
				db.close()
			}
		}
	}

	// One that succeeds goes on to compact.
	db, err = openDatabase(due, "db", readWrite, func() {})
	must(err)
	defer db.close()
	if m := db.pebble.Metrics(); m.Compact.Count+m.Compact.NumInProgress == 0 {
		t.Error("no compaction has begun")
	}
}
