package edge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"limitd/engine"
)

const (
	redialDelay = 100 * time.Millisecond
	// Silence is counted in ticks and not by the clock, so that a pause of this process is not blamed on the upstream.
	tick = 25 * time.Millisecond
	// The edge asks for a pulse every pulseTicks, and after doubtTicks without a word. After silentTicks it gives the session up.
	pulseTicks, doubtTicks, silentTicks = 10, 2, 8
	// The connection for commands can be busy with large values, so it is asked less often and given longer.
	commandPulseTicks, silentCommandTicks = 40, 200
	// lateAnswers is how long the edge listens to an upstream that it has given up on, which may yet decide what it was sent.
	lateAnswers = 10 * time.Minute
)

var (
	errSilent   = errors.New("it has not answered for 200 ms")
	errStuck    = errors.New("its connection for commands has not answered for 5 s")
	errNotReady = errors.New("it is loading, is a replica, or is out of touch with its cluster")
)

// session is the edge's connections to one address.
type session struct {
	address         string
	calls, commands *line
	// lost is closed when the edge gives the session up.
	lost chan struct{}
}

// census is how many edges there are. It falls only slowly, since they come back one by one after an outage.
type census struct {
	edges atomic.Int64
	// fewer counts the pulses in a row that gave a lower number.
	fewer int
}

func (c *census) note(edges int64) {
	const pulsesToFall = 20
	c.fewer++
	if edges >= c.edges.Load() || c.fewer > pulsesToFall {
		c.edges.Store(max(1, edges))
		c.fewer = 0
	}
}

func (e *Edge) lose(cause error) {
	previous := e.failure.Swap(&cause)
	_, wasMisconfigured := errors.AsType[misconfiguration](*cmp.Or(previous, &cause))
	_, misconfigured := errors.AsType[misconfiguration](cause)
	if e.session.Swap(nil) != nil || previous == nil || misconfigured && !wasMisconfigured {
		e.Log.Error("deciding without the upstream", "upstream_down", e.Fallback, "cause", cause)
	}
	e.darken(engine.AllShards)
	e.changed.Raise()
}

func (e *Edge) keepInTouch(s *session, next int) {
	for e.ctx.Err() == nil {
		var err error
		if s == nil {
			s, err = e.connectToAny(&next)
		}
		if s != nil {
			e.session.Store(s)
			e.changed.Raise()
			err = fmt.Errorf("%s: %w", s.address, e.watch(s))
		}
		if e.ctx.Err() == nil {
			e.lose(err)
		}
		if s == nil {
			e.sleep(redialDelay)
		} else {
			e.abandon(s)
		}
		s = nil
	}
}

// awaitSession returns nil if there is none within that time.
func (e *Edge) awaitSession(most time.Duration) *session {
	ctx, cancel := context.WithTimeout(e.ctx, most)
	defer cancel()
	e.changed.Await(ctx, func() bool { return e.session.Load() != nil })
	return e.session.Load()
}

func (e *Edge) abandon(s *session) {
	close(s.lost)
	s.commands.conn.Close()
	s.calls.retire()
	go func() {
		select {
		case <-s.calls.closed:
		case <-time.After(lateAnswers):
		case <-e.ctx.Done():
		}
		s.calls.conn.Close()
	}()
}

// watch returns why the session is of no more use.
func (e *Edge) watch(s *session) error {
	x, asking := newExchange(), false
	commands := commandWatch{pulse: newExchange()}
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for n, quiet, heard := 0, 0, uint64(0); ; {
		select {
		case <-e.ctx.Done():
			return e.ctx.Err()
		case <-s.calls.closed:
			return fmt.Errorf("the connection has ended: %w", s.calls.err)
		case <-s.commands.closed:
			return fmt.Errorf("the connection has ended: %w", s.commands.err)
		case <-x.done:
			if err := e.takePulse(&x); err != nil {
				return err
			}
			asking = false
			e.noteSettings(readPulse(x.answer).settings)
			continue
		case <-ticks.C:
		}
		if !commands.tick(e, s.commands) {
			return errStuck
		}
		if now := s.calls.heard.Load(); now != heard || !s.calls.isBusy() && !s.commands.isBusy() {
			quiet, heard = 0, now
		} else if quiet++; quiet == silentTicks {
			return errSilent
		}
		if !asking && (n%pulseTicks == 0 || quiet >= doubtTicks) {
			asking = true
			e.askPulse(s.calls, &x)
		}
		n++
	}
}

// commandWatch notices that the connection for commands alone has gone silent, as when a firewall forgets it.
type commandWatch struct {
	pulse  exchange
	asking bool
	quiet  int
	heard  uint64
}

func (w *commandWatch) tick(e *Edge, l *line) (alive bool) {
	select {
	case <-w.pulse.done:
		w.asking = false
	default:
	}
	if heard := l.heard.Load(); heard != w.heard {
		w.quiet, w.heard = 0, heard
	}
	w.quiet++
	if w.quiet >= commandPulseTicks && !w.asking {
		w.asking = true
		e.askPulse(l, &w.pulse)
	}
	return w.quiet < commandPulseTicks+silentCommandTicks
}

func (e *Edge) takePulse(x *exchange) error {
	p := readPulse(x.answer)
	switch {
	case x.err != nil:
		return errors.New("it has closed the connection")
	case !p.ready:
		return errNotReady
	}
	e.census.note(int64(p.edges))
	if len(p.owners) == engine.ShardCount {
		e.owners.Store(new([engine.ShardCount]byte(p.owners)))
	} else {
		e.owners.Store(nil)
	}
	return nil
}
