package simnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

const maxDelay = 10 * time.Millisecond

// pair is a connection from host a to host b.
type pair struct {
	*Network
	b              *Process
	client, server net.Conn
}

func connect(t *testing.T, seed uint64) pair {
	p := pair{Network: NewNetwork(seed, maxDelay)}
	p.b = p.NewProcess("b")
	listener := p.b.Listen(1)
	var err error
	if p.client, err = p.NewProcess("a").Dial(t.Context(), "b:1"); err != nil {
		t.Fatal(err)
	}
	if p.server, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	return p
}

// expect reads for a second, or until the stream ends.
func expect(t *testing.T, c net.Conn, text string, end error) {
	t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	got, err := io.ReadAll(c)
	if string(got) != text || !errors.Is(err, end) {
		t.Errorf("got %q and %v, want %q and %v", got, err, text, end)
	}
}

func say(c net.Conn, text string) { _, _ = io.WriteString(c, text) }

func TestBytesArriveInOrderAndThenTheEnd(t *testing.T) {
	Simulate(t, func(t *testing.T) {
		p := connect(t, 1)
		const alphabet = "abcdefghijklmnopqrstuvwxyz"
		for _, letter := range alphabet {
			say(p.server, string(letter))
			time.Sleep(maxDelay / 10)
		}
		p.b.Kill()
		expect(t, p.client, alphabet, nil)
		expect(t, p.server, "", net.ErrClosed)
		if _, err := p.NewProcess("a").Dial(t.Context(), "b:1"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a dial to a dead process gives %v", err)
		}
	})
}

func TestHoldStopsOneDirectionUntilReleased(t *testing.T) {
	Simulate(t, func(t *testing.T) {
		p := connect(t, 1)
		release := p.Hold("a", "b")
		say(p.client, "ping")
		say(p.server, "pong")
		expect(t, p.server, "", os.ErrDeadlineExceeded)
		expect(t, p.client, "pong", os.ErrDeadlineExceeded)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := p.NewProcess("a").Dial(ctx, "b:1"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a dial through a partition gives %v", err)
		}
		time.AfterFunc(time.Second/2, release)
		expect(t, p.server, "ping", os.ErrDeadlineExceeded)
	})
}

func TestResetLosesWhatIsOnItsWay(t *testing.T) {
	Simulate(t, func(t *testing.T) {
		p := connect(t, 1)
		say(p.server, "lost")
		p.Reset("a", "b")
		expect(t, p.client, "", syscall.ECONNRESET)
		expect(t, p.server, "", syscall.ECONNRESET)
	})
}

func TestTheSeedGivesTheDelays(t *testing.T) {
	roundTrip := func(seed uint64) (took time.Duration) {
		Simulate(t, func(t *testing.T) {
			start := time.Now()
			connect(t, seed)
			took = time.Since(start)
		})
		return took
	}
	first, again, other := roundTrip(1), roundTrip(1), roundTrip(2)
	if first != again || first == other || first <= 0 || first > 2*maxDelay {
		t.Errorf("a round trip takes %s and %s with one seed, and %s with another", first, again, other)
	}
}
