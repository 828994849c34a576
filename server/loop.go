package server

import (
	"bytes"
	"errors"
	"runtime"
	"sync"
	"time"

	"limitd/commands"
	"limitd/internal/resp"
	"limitd/internal/sys"
)

const (
	// A turn serves at most maxTurn connections, and ends its reading when turnInput has less room than one read takes.
	maxTurn   = 64
	turnInput = 3 * readSize
	// maxLoneCommand is the most input that is looked at for a single command.
	maxLoneCommand = 512
	// stallCheck is how often a busy loop is checked for a batch that holds it up.
	stallCheck = 10 * time.Millisecond
)

// member is a connection that is lent to a loop. Its own goroutine waits for back, and keeps the socket open meanwhile.
type member struct {
	*conn
	// unsent and unanswered are what that goroutine is then to go on with, unless there is an err.
	unsent, unanswered []byte
	err                error
	back               chan struct{}
	// inTurn says that the present turn has read from it.
	inTurn bool
	// lone is the arguments of unanswered, if that has been found to be one command.
	lone [][]byte
}

// loop serves many connections on one goroutine, in turns: it reads from all that are ready, loads their records into
// the cache together, runs their commands, and only then writes. That saves a wake-up here for each, and most at the clients.
//
// It is only for the plain case. Any other member goes back to its own goroutine, and so do all if a command waits.
type loop struct {
	all    *loops
	poller *sys.Poller

	// mu is held throughout a turn, except while commands run.
	mu sync.Mutex
	// members is nil once the loop has ended.
	members map[int32]*member
	// running is the member whose commands run. runs counts those so far, and checkedRuns is that at the last check.
	running           *member
	runs, checkedRuns uint64
	watchdog          *time.Timer
	watched           bool

	turn      []*member
	input     [turnInput]byte
	args      [][]byte
	replies   []byte
	workspace *workspace
	ahead     commands.Lookahead
}

func startLoop(all *loops) (*loop, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	l := &loop{all: all, poller: poller, members: map[int32]*member{}, workspace: new(workspace)}
	go func() {
		defer l.end()
		poller.Run(l.serve)
	}()
	return l, nil
}

// size returns the number of members. open is false once the loop has ended.
func (l *loop) size() (members int, open bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.members), l.members != nil
}

// admit returns nil if c cannot join.
func (l *loop) admit(c *conn) *member {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Whoever stops c either finds the loop, or is noticed here.
	c.loop.Store(l)
	if l.members == nil || c.stopping.Load() || l.poller.Add(c.direct) != nil {
		c.loop.Store(nil)
		if len(l.members) == 0 {
			l.endLocked()
		}
		return nil
	}
	m := &member{conn: c, back: make(chan struct{})}
	l.members[c.direct.ID()] = m
	return m
}

// dismiss gives m back to its goroutine.
func (l *loop) dismiss(m *member) {
	if l.members != nil {
		_ = l.poller.Remove(m.direct) // a report for no member is ignored
		delete(l.members, m.direct.ID())
		if len(l.members) == 0 {
			l.endLocked()
		}
	}
	m.unsent, m.unanswered, m.inTurn = bytes.Clone(m.unsent), bytes.Clone(m.unanswered), false
	m.loop.Store(nil)
	close(m.back)
}

// end dismisses all members. One whose commands are running follows when they are done.
func (l *loop) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLocked()
}

func (l *loop) endLocked() {
	members := l.members
	if members == nil {
		return
	}
	l.members = nil
	for _, m := range members {
		if m != l.running {
			l.dismiss(m)
		}
	}
	go l.poller.Close()
}

func (l *loop) watch() {
	l.watched, l.checkedRuns = true, l.runs
	if l.watchdog == nil {
		l.watchdog = time.AfterFunc(l.all.stallCheck, l.check)
	} else {
		l.watchdog.Reset(l.all.stallCheck)
	}
}

// check ends a loop that has been in one batch since the last check.
func (l *loop) check() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watched = false
	if l.runs != l.checkedRuns {
		l.watch()
	} else if l.running != nil {
		l.all.pause()
		l.endLocked()
	}
}

func (l *loop) serve(ready []sys.Ready) {
	for {
		ready = l.takeTurn(ready)
		if len(ready) == 0 {
			return
		}
		runtime.Gosched()
	}
}

// takeTurn serves the first of the ready sockets, and returns the others.
func (l *loop) takeTurn(ready []sys.Ready) []sys.Ready {
	l.mu.Lock()
	defer l.mu.Unlock()
	ready = l.read(ready)
	if len(l.turn) > 0 && !l.watched {
		l.watch()
	}
	if len(l.turn) > 1 {
		l.lookAhead()
	}
	l.replies = l.replies[:0]
	start := l.all.now()
	for _, m := range l.turn {
		if m.inTurn {
			start = l.run(m, start)
		}
	}
	for _, m := range l.turn {
		if m.inTurn {
			l.write(m)
		}
	}
	clear(l.turn)
	return ready
}

func (l *loop) read(ready []sys.Ready) (rest []sys.Ready) {
	l.turn = l.turn[:0]
	for room := l.input[:]; len(ready) > 0 && len(l.turn) < maxTurn && len(room) >= readSize; ready = ready[1:] {
		m := l.members[ready[0].ID]
		if m == nil {
			continue
		} else if m.inTurn {
			break
		} else if ready[0].Ending {
			l.dismiss(m)
			continue
		}
		n, err := m.direct.Receive(room[:readSize])
		if n == readSize {
			err = l.poller.Repeat(m.direct)
		}
		if err == nil {
			m.unanswered, room, m.inTurn = room[:n], room[n:], true
			l.turn = append(l.turn, m)
		} else if !errors.Is(err, sys.ErrWouldBlock) {
			m.err = err
			l.dismiss(m)
		}
	}
	return ready
}

// lookAhead is for members that have sent a single command. A pipeline does its own.
func (l *loop) lookAhead() {
	l.args = l.args[:0]
	for _, m := range l.turn {
		// Reading an inline command would change the input.
		if !m.inTurn || len(m.unanswered) > maxLoneCommand || m.unanswered[0] != '*' {
			continue
		}
		args, size, err := new(resp.Framer).Next(m.unanswered, m.session.Limits(), l.args)
		if err == nil && size == len(m.unanswered) && len(args) > len(l.args) {
			m.lone, l.args = args[len(l.args):], args
			m.session.Expect(&l.ahead, m.lone)
		}
	}
	l.ahead.Load()
}

// run runs m's commands and keeps their replies. It takes and returns the time.
func (l *loop) run(m *member, start time.Duration) (end time.Duration) {
	w := l.workspace
	l.running = m
	l.runs++
	l.mu.Unlock()
	m.answerLater(w)
	end = l.all.now()
	l.mu.Lock()
	l.running = nil

	if errors.Is(m.err, errFault) {
		l.workspace = new(workspace)
	} else {
		from := len(l.replies)
		l.replies = append(l.replies, w.batch.Out.Buf...)
		m.unsent, w.batch.Out.Buf = l.replies[from:], w.batch.Out.Buf[:0]
		if !w.reusable() {
			l.workspace = new(workspace)
		}
	}
	m.noteBatch(end - start)
	if l.members == nil || m.err != nil || len(m.unanswered) > 0 || !m.isPlain() {
		l.dismiss(m)
	}
	return end
}

// answerLater leaves the last replies in w if it can.
func (m *member) answerLater(w *workspace) {
	m.err = errFault
	defer m.survivePanic()
	if m.lone != nil {
		w.batch.Add(m.lone)
		m.lone, m.unanswered = nil, nil
	}
	m.unanswered, m.err = m.answer(w, m.unanswered, true)
}

func (l *loop) write(m *member) {
	m.inTurn = false
	if len(m.unsent) > 0 {
		n, _ := m.direct.Write(m.unsent) // its own goroutine meets a failure again
		m.unsent = m.unsent[n:]
		if len(m.unsent) > 0 {
			l.dismiss(m)
			return
		}
	}
	m.unsent = nil
}
