package respserver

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
	// A pass serves at most maxPass connections, and ends its reading when passInput has less room than one read takes.
	maxPass   = 64
	passInput = 3 * readSize
	// maxHeldReplies is the most that waits for the end of a pass.
	maxHeldReplies = 4 << 10
	// maxLoneCommand is the most input that is looked at for a single command.
	maxLoneCommand = 512
	// stallCheck is how often a busy loop is checked for a batch that holds it up.
	stallCheck = 10 * time.Millisecond
)

// member is a connection that a loop serves. Its own goroutine waits for left, and keeps the socket open meanwhile.
type member struct {
	*conn
	// unsent and unanswered are what that goroutine is then to go on with, unless there is an err.
	unsent, unanswered []byte
	err                error
	left               chan struct{}
	// inPass says that the present pass has read from it.
	inPass bool
	// lone is the arguments of unanswered, if that has been found to be one command.
	lone [][]byte
}

// loop serves many connections on one goroutine, in passes: it reads from all that are ready, loads their records into
// the cache together, runs their commands, and only then writes. That saves a wake-up here for each, and most at the clients.
//
// It saves 10 to 20% of the CPU for a call, but is only for the plain case. Any other member goes back to its own goroutine,
// and so do all if a command waits.
type loop struct {
	all    *loops
	poller *sys.Poller

	// mu is held throughout a pass, except while commands run.
	mu sync.Mutex
	// members is nil once the loop has ended.
	members map[int32]*member
	// running is the member whose commands run. runs counts those so far, and checkedRuns is that at the last check.
	running           *member
	runs, checkedRuns uint64
	watchdog          *time.Timer
	watched           bool

	pass      []*member
	input     [passInput]byte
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

// join returns nil if c cannot join.
func (l *loop) join(c *conn) *member {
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
	m := &member{conn: c, left: make(chan struct{})}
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
	m.unsent = bytes.Clone(m.unsent)
	m.unanswered = bytes.Clone(m.unanswered)
	m.inPass = false
	m.loop.Store(nil)
	close(m.left)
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
	l.watched = true
	l.checkedRuns = l.runs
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
		ready = l.runPass(ready)
		if len(ready) == 0 {
			return
		}
		runtime.Gosched()
	}
}

// runPass serves the first of the ready sockets, and returns the others.
func (l *loop) runPass(ready []sys.Ready) []sys.Ready {
	l.mu.Lock()
	defer l.mu.Unlock()
	ready = l.read(ready)
	if len(l.pass) > 0 && !l.watched {
		l.watch()
	}
	if len(l.pass) > 1 {
		l.lookAhead()
	}
	l.replies = l.replies[:0]
	start := l.all.now()
	for _, m := range l.pass {
		if m.inPass {
			start = l.run(m, start)
		}
	}
	for _, m := range l.pass {
		if m.inPass {
			l.write(m)
		}
	}
	clear(l.pass)
	return ready
}

func (l *loop) read(ready []sys.Ready) (rest []sys.Ready) {
	l.pass = l.pass[:0]
	for room := l.input[:]; len(ready) > 0 && len(l.pass) < maxPass && len(room) >= readSize; ready = ready[1:] {
		m := l.members[ready[0].ID]
		switch {
		case m == nil:
			continue
		case m.inPass:
			return ready
		case ready[0].Ending:
			l.dismiss(m)
			continue
		}
		n, err := m.direct.Receive(room[:readSize])
		if n == readSize {
			err = l.poller.Repeat(m.direct)
		}
		if err == nil {
			m.unanswered, room = room[:n], room[n:]
			m.inPass = true
			l.pass = append(l.pass, m)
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
	for _, m := range l.pass {
		// Reading an inline command would change the input.
		if !m.inPass || len(m.unanswered) > maxLoneCommand || m.unanswered[0] != '*' {
			continue
		}
		args, size, err := new(resp.Framer).Next(m.unanswered, m.session.Limits(), l.args)
		if err == nil && size == len(m.unanswered) && len(args) > len(l.args) {
			m.lone = args[len(l.args):]
			l.args = args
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

	panicked := errors.Is(m.err, errPanic)
	if !panicked {
		from := len(l.replies)
		l.replies = append(l.replies, w.batch.Out.Buf...)
		m.unsent = l.replies[from:]
		w.batch.Out.Buf = w.batch.Out.Buf[:0]
	}
	if panicked || !w.endUse() {
		l.workspace = new(workspace)
	}
	m.noteBatch(end - start)
	if l.members == nil || m.err != nil || len(m.unanswered) > 0 || !m.suitsLoop() {
		l.dismiss(m)
	}
	return end
}

// answerLater leaves the last replies in w if it can.
func (m *member) answerLater(w *workspace) {
	m.err = errPanic
	defer m.survivePanic()
	if m.lone != nil {
		w.batch.Add(m.lone)
		m.lone, m.unanswered = nil, nil
	}
	m.unanswered, m.err = m.answer(w, m.unanswered, true)
}

func (l *loop) write(m *member) {
	m.inPass = false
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
