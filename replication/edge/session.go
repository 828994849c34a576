package edge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"limitd/engine"
	"limitd/engine/policy"
	"limitd/replication/rpc"
)

const (
	redialDelay = 100 * time.Millisecond
	// Silence is counted in ticks and not by the clock, so that a pause of this process is not blamed on the upstream.
	tick = 25 * time.Millisecond
	// The edge asks for a heartbeat every heartbeatTicks, and after doubtTicks without a word. After silentTicks it gives the session up.
	heartbeatTicks, doubtTicks, silentTicks = 10, 2, 8
	// The connection for commands can be busy with large values, so it is asked less often and given longer.
	commandHeartbeatTicks, silentCommandTicks = 40, 200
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
	address      string
	calls        *rpc.Conn
	commands     *rpc.Conn
	spareBatches sync.Pool
	// lost is closed when the edge gives the session up.
	lost chan struct{}
}

// await waits for an answer for as long as the session lasts, and returns the call's error.
func (s *session) await(call *rpc.Call) error {
	if !call.Wait(0, s.lost) {
		return rpc.ErrTimeout
	}
	return call.Err
}

// census is how many edges there are. It falls only slowly, since they come back one by one after an outage.
type census struct {
	edges atomic.Int64
	// fewer counts the heartbeats in a row that gave a lower number.
	fewer int
}

func (c *census) note(edges int64) {
	const heartbeatsToFall = 20
	c.fewer++
	if edges >= c.edges.Load() || c.fewer > heartbeatsToFall {
		c.edges.Store(max(1, edges))
		c.fewer = 0
	}
}

// lose ends the session, if there is one, and disconnects all shards. It logs once for each outage, and again if the cause turns
// out to be a misconfiguration.
func (e *Edge) lose(cause error) {
	previous := e.failure.Swap(&cause)
	_, wasMisconfigured := errors.AsType[misconfiguration](*cmp.Or(previous, &cause))
	_, misconfigured := errors.AsType[misconfiguration](cause)
	if e.session.Swap(nil) != nil || previous == nil || misconfigured && !wasMisconfigured {
		e.Log.Error("deciding without the upstream", "upstream_down", e.Fallback, "cause", cause)
	}
	e.disconnect(engine.AllShards)
	e.changed.Raise()
}

// keepInTouch watches a session, which may be nil, and opens the next when it fails. It starts at the address with the index next.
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

// abandon wakes the callers that wait for a session. It goes on listening for late answers to the session's decisions.
func (e *Edge) abandon(s *session) {
	close(s.lost)
	s.commands.Close()
	s.calls.Shutdown()
	go func() {
		select {
		case <-s.calls.Done():
		case <-time.After(lateAnswers):
			s.calls.Close()
		}
	}()
}

// silence counts the ticks in a row in which a connection has received nothing.
type silence struct {
	ticks    int
	received uint64
}

func (s *silence) tick(conn *rpc.Conn, expected bool) {
	s.ticks++
	if received := conn.Received(); received != s.received || !expected {
		*s = silence{received: received}
	}
}

// watch returns why the session is of no more use. It watches both connections, since a firewall may forget just one.
func (e *Edge) watch(s *session) error {
	var calls, commands silence
	// answered is nil unless a heartbeat is open.
	var heartbeat *rpc.Call
	var answered <-chan struct{}
	ticks := time.Tick(tick)
	for n := 0; ; {
		select {
		case <-s.calls.Done():
			return fmt.Errorf("the connection has ended: %w", s.calls.Err())
		case <-s.commands.Done():
			return fmt.Errorf("the connection has ended: %w", s.commands.Err())
		case <-answered:
			answered = nil
			settings, err := e.takeHeartbeat(heartbeat)
			if err != nil {
				return err
			}
			e.noteSettings(settings)
			continue
		case <-ticks:
		}
		calls.tick(s.calls, s.calls.Busy() || s.commands.Busy())
		commands.tick(s.commands, true)
		if calls.ticks == silentTicks {
			return errSilent
		}
		if commands.ticks == commandHeartbeatTicks+silentCommandTicks {
			return errStuck
		}
		if answered == nil && (n%heartbeatTicks == 0 || calls.ticks >= doubtTicks) {
			heartbeat = e.startHeartbeat(s.calls)
			answered = heartbeat.Done()
		}
		n++
		if n%commandHeartbeatTicks == 0 {
			e.startHeartbeat(s.commands).Release()
		}
	}
}

// takeHeartbeat releases a call that has ended, and returns the version of the upstream's settings.
func (e *Edge) takeHeartbeat(call *rpc.Call) (policy.Version, error) {
	defer call.Release()
	h := readHeartbeat(call.Answer)
	switch {
	case call.Err != nil:
		return h.settings, errors.New("it has closed the connection")
	case !h.ready:
		return h.settings, errNotReady
	}
	e.census.note(int64(h.edges))
	if len(h.owners) == engine.ShardCount {
		e.owners.Store(new([engine.ShardCount]byte(h.owners)))
	} else {
		e.owners.Store(nil)
	}
	return h.settings, nil
}
