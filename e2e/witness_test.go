package e2e

import (
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// witness is a well-behaved client, whose limits must stay exact whatever other clients do.
type witness struct {
	client
	calls int
	// onEdge says that what remains is counted elsewhere.
	onEdge bool
}

const (
	witnessLimit = 1_000_000
	witnessCall  = "WINDOW witness 1000000 3650d"
)

func newWitness(s *server) *witness { return witnessOn(s.patientClient(nil)) }

// patientClient has one connection.
func (s *server) patientClient(secure *tls.Config) client {
	return connect(s.t, redis.Options{Addr: s.addr, PoolSize: 1, ReadTimeout: waitLimit, TLSConfig: secure})
}

func witnessOn(c client) *witness {
	w := &witness{client: c}
	w.expect("SLIDE witness:spent 1 1d", "[1 1 0 ")
	must(c.t, w.call())
	return w
}

func (w *witness) call() error {
	w.calls++
	want := fmt.Sprintf("[1 %d %d ", witnessLimit, witnessLimit-w.calls)
	if w.onEdge {
		want = "[1 "
	}
	if got := w.do(witnessCall); !strings.HasPrefix(got, want) {
		return fmt.Errorf("call %d of the witness: got %s, want %s", w.calls, got, want)
	}
	if got := w.do("SLIDE witness:spent 1 1d"); !strings.HasPrefix(got, "[0 1 0 ") {
		return fmt.Errorf("a spent limit gave %s", got)
	}
	return nil
}

// during calls while work runs, and once after.
func (w *witness) during(work func()) {
	var wg sync.WaitGroup
	done := make(chan struct{})
	defer wg.Wait()
	defer close(done)
	wg.Go(func() {
		for last := false; !last; {
			select {
			case <-done:
				last = true
			case <-time.After(10 * time.Millisecond):
			}
			if err := w.call(); err != nil {
				w.t.Error(err)
				return
			}
		}
	})
	work()
}
