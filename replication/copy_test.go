package replication_test

import (
	"runtime"
	"testing"

	"limitd/internal/fakeclock"
)

// A large value ships as patches, which a copy under way ignores. One that is first changed as the copy ends must not be lost.
func TestWritesAsACopyEndsReachTheReplica(t *testing.T) {
	primary, replica := startNode(t, fakeclock.Start), startNode(t, fakeclock.Start)
	const keys = 8000
	for i := range keys {
		primary.do("HSET h%d %0600d 1 %0600d 1 %0600d 1 %0600d 1 n 0", i, 1, 2, 3, 4)
	}
	for range 3 {
		replica.role.Follow(primary.addr, true)
		written := 0
		for ; written < keys && !replica.role.Upstream().Up; written++ {
			primary.do("HINCRBY h%d n 1", written)
			runtime.Gosched()
		}
		primary.awaitReplica()
		for i := range written {
			if want, got := primary.do("HGET h%d n", i).Text, replica.do("HGET h%d n", i).Text; got != want {
				t.Fatalf("h%d is %s on the primary, and %s on the replica", i, want, got)
			}
		}
	}
}
