package edge

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"limitd/internal/simnet"
)

func TestLeasesInAnOutage(t *testing.T) {
	inFleet(t, 3, Local, func(f *fleet) {
		e, acquire := f.edges[0], func(id string) string { return "ACQUIRE k 10 1m ID " + id }
		f.edges[1].expect(acquire("theirs"), "true")
		f.edges[1].expect(acquire("handed-over"), "true")
		e.expect(acquire("kept"), "true")
		e.expect(acquire("ended"), "true 10 6")
		f.kill()
		e.expect(acquire("a"), "true 10 1")
		e.expect(acquire("b"), "true 10 0")
		e.expect(acquire("c"), "false")
		time.Sleep(30 * time.Second)
		e.expect(acquire("kept"), "true")
		e.expect("RELEASE k ended", "true")
		e.expect("RELEASE k handed-over", "false")
		for i := range 1000 {
			e.expect(acquire(fmt.Sprint(i)), "true")
			e.expect(fmt.Sprint("RELEASE k ", i), "true")
		}
		f.equal("unreported", e.Status().Unreported, 3)
		f.restart()
		f.settle()
		f.equal("leases", f.upstream.used("ACQUIRE k 10 1m"), 4)
		time.Sleep(30 * time.Second)
		f.equal("leases after a minute", f.upstream.used("ACQUIRE k 10 1m"), 1)
		e.expect("RELEASE k kept", "true")
		f.equal("leases at the end", f.upstream.used("ACQUIRE k 10 1m"), 0)
	})
}

func TestALeaseThatIsGrantedLateIsReleased(t *testing.T) {
	for _, fallback := range []Fallback{Local, Allow, Deny} {
		inFleet(t, 3, fallback, func(f *fleet) {
			e := f.edges[0]
			e.path.Hold(simnet.ToClient)
			var all sync.WaitGroup
			for i := range 20 {
				all.Go(func() {
					if e.admits(fmt.Sprint("ACQUIRE k 10 10m ID job", i), 1) == 1 {
						time.Sleep(10 * time.Millisecond)
						_, _ = e.decide(fmt.Sprint("RELEASE k job", i))
					}
				})
				time.Sleep(5 * time.Millisecond)
			}
			all.Wait()
			e.path.Resume()
			f.settle()
			if used := f.upstream.used("ACQUIRE k 10 10m"); used != 0 {
				f.Errorf("%s: every job has ended, and the upstream has %d of 10 leases", fallback, used)
			}
		})
	}
}

func TestStrayReleasesLeaveRoomForLimits(t *testing.T) {
	for _, fallback := range []Fallback{Local, Allow} {
		inFleet(t, 1, fallback, func(f *fleet) {
			e := f.edges[0]
			e.Store.SetMaxMemory(4 << 20)
			f.kill()
			e.admits("ACQUIRE k 1 1m ID first", 1)
			for i := range 30000 { // try { acquire } finally { release }
				_, _ = e.decide(fmt.Sprint("ACQUIRE k 1 1m ID job", i))
				_, _ = e.decide(fmt.Sprint("RELEASE k job", i))
			}
			time.Sleep(10 * time.Minute)
			_, err := e.decide("WINDOW fresh 5 1m")
			_, err2 := e.decide("RELEASE k x")
			if err != nil || err2 != nil {
				f.Errorf("%s: ten ttls later, %d unreported; a new key: %v; RELEASE: %v", fallback, e.Status().Unreported, err, err2)
			}
		})
	}
}

func TestAReleaseThatTimesOutFindsItsLease(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		e := f.edges[0]
		e.expect("ACQUIRE k 5 1m ID a", "true")
		f.silence()
		e.expect("RELEASE k a", "true")
	})
}

func TestALeaseThatWasReleasedElsewhereIsNotReleasedAgain(t *testing.T) {
	inFleet(t, 1, Local, func(f *fleet) {
		e := f.edges[0]
		e.expect("ACQUIRE k 5 1m ID a", "true")
		f.upstream.expect("RELEASE k a", "true")
		e.expect("RELEASE k a", "false")
	})
}
