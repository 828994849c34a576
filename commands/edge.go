package commands

import (
	"bytes"
	"errors"
	"slices"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/internal/resp"
	"limitd/replication/backend"
	"limitd/replication/edge"
)

// outbound is the calls of a batch that wait for an edge's upstream to decide them. No forwarded command waits beside them.
// Their replies are put into the output at the next settle.
type outbound struct {
	calls []*backend.Call
	// parked is the memory of calls, kept for reuse.
	parked []*parkedCall
	// ordered has the shards of calls that no later one may overtake, such as a CLEAR.
	ordered engine.ShardSet
}

type parkedCall struct {
	backend.Call
	request  decide.Request
	decision decide.Decision
	reply    replyForm
}

// goesUpstream says whether a command is about the data or the settings, which an edge does not have.
func (p *pending) goesUpstream() bool {
	family := p.command.family
	return p.command.flags&(reads|writes|publishes) != 0 || family == &scriptFamily || family == &policyFamily || p.isSetting()
}

// decidedAtEdge says whether an edge can answer a command without its upstream.
func (p *pending) decidedAtEdge() bool { return p.command.flags&(decides|releases) != 0 }

// isUnserved says whether the command's first key belongs to a node of the upstream cluster that does not answer.
func (p *pending) isUnserved(e *edge.Edge) bool {
	declaresKey := p.firstKey() > 0 && (p.command.flags&runsScript == 0 || string(p.args[2]) != "0")
	return declaresKey && e.IsUnserved(p.key.Shards())
}

// runAtEdge runs a client's command on an edge.
func (b *Batch) runAtEdge() {
	c := &b.call
	decided, forwarded := c.decidedAtEdge(), c.goesUpstream()
	forwardsLater := c.command.name == "multi" || c.command.name == "exec"
	// Calls and commands take different ways, and must not overtake each other.
	if len(c.outbound.calls) > 0 && !decided || len(c.router.waiting) > 0 && (decided || !forwarded && !forwardsLater) {
		c.settle()
	}
	switch {
	case !forwarded || decided:
		b.run()
	case c.isUnserved(c.host.Edge):
		c.fail(edge.ErrDown)
	default:
		c.forwardUpstream(c.followUps(nil, c.pending), nil, c.args)
	}
}

// decideAtEdge answers c.request at once, or parks it.
func (c *call) decideAtEdge(reply replyForm) error {
	r, o := &c.request, &c.outbound
	r.DB, r.At = c.db, c.at
	r.LocateKeys(&c.key)
	if o.ordered&r.Shards() == 0 {
		decided, err := c.host.Edge.TryDecide(r, &c.decision)
		c.at = r.At
		if decided {
			if err == nil {
				reply(c.out, r, &c.decision)
			}
			return err
		}
	}
	if r.Action != limiter.Take || c.command.flags&releases != 0 || o.ordered&r.Shards() != 0 {
		o.ordered |= r.Shards()
	}
	if len(o.calls) == len(o.parked) {
		p := new(parkedCall)
		p.Request, p.Decision, o.parked = &p.request, &p.decision, append(o.parked, p)
	}
	p := o.parked[len(o.calls)]
	p.request.CopyFrom(r)
	p.reply, o.calls = reply, append(o.calls, &p.Call)
	c.router.positions = append(c.router.positions, len(c.out.Buf))
	return nil
}

func writeReleased(out *resp.Writer, _ *decide.Request, d *decide.Decision) {
	out.Int(oneIf(d.Allowed))
}

func (c *call) forwardUpstream(followUps []func(), watches []digestWatch, commands ...[][]byte) {
	if err := c.forward(0, watches, commands...); err != nil {
		c.fail(err)
	} else {
		c.router.followUps = append(c.router.followUps, followUps)
	}
}

// followUp is for a waiting command that is done.
func (r *router) followUp(i int, f *backend.Command) {
	// A null is that of an EXEC which has not run.
	if f.Err == nil && f.Reply[0] != '-' && f.Reply[0] != '_' && string(f.Reply) != "*-1\r\n" || errors.Is(f.Err, backend.ErrReplyLost) {
		for _, followUp := range r.followUps[i] {
			followUp()
		}
	}
}

// followUps appends what keeps the edge in step with a command that it forwards, so that its own clients see their changes at once.
func (c *call) followUps(all []func(), p *pending) []func() {
	e, db := c.host.Edge, c.db
	switch {
	case p.isSetting() && p.command.family != &scriptFamily, p.command.family == &policyFamily && p.command.name == "reload":
		return append(all, e.FollowSettings)
	case p.command.name == "flushdb":
		return append(all, func() { e.ForgetDatabase(db) })
	case p.command.name == "flushall":
		for db := range engine.Databases {
			all = append(all, func() { e.ForgetDatabase(db) })
		}
	case p.command.family == &keyFamily && slices.Contains([]string{"del", "unlink", "rename"}, p.command.name):
		for _, name := range p.args[1:] {
			key := engine.NewKey(bytes.Clone(name))
			all = append(all, func() { e.Forget(db, &key) })
		}
	}
	return all
}

// execAtEdge sends the open transaction upstream, unless nothing in it needs that.
func (c *call) execAtEdge() (done bool) {
	t, e := &c.transaction, c.host.Edge
	anyQueued := func(f func(*pending) bool) bool {
		return slices.ContainsFunc(t.queue, func(p pending) bool { return f(&p) })
	}
	switch unwatched := len(t.digests) == 0; {
	case unwatched && !anyQueued((*pending).goesUpstream):
		return false
	// Some clients put every pipeline into a transaction, and their limits must outlast the upstream too.
	case unwatched && !anyQueued(func(p *pending) bool { return !p.decidedAtEdge() }) && anyQueued(func(p *pending) bool { return e.IsDark(p.key.Shards()) }):
		c.decideQueued()
		return true
	case anyQueued(func(p *pending) bool { return p.isUnserved(e) }):
		c.fail(edge.ErrDown)
		return true
	}
	var followUps []func()
	for i := range t.queue {
		followUps = c.followUps(followUps, &t.queue[i])
	}
	c.forwardUpstream(followUps, t.digests, c.wholeTransaction()...)
	return true
}

// decideQueued runs a transaction's limit commands one by one.
func (c *call) decideQueued() {
	self := c.pending
	c.settle()
	c.out.Array(len(c.transaction.queue))
	for i := range c.transaction.queue {
		c.pending = &c.transaction.queue[i]
		c.answer(c.execute)
		c.settle()
	}
	c.pending = self
}

func (c *call) settleCalls() {
	o := &c.outbound
	c.host.Edge.DecideAll(o.calls)
	c.splice(func(i int) error {
		p := o.parked[i]
		if p.Err == nil {
			p.reply(c.out, &p.request, &p.decision)
		}
		return p.Err
	})
	o.calls, o.ordered = o.calls[:0], 0
}

func (r *report) edge() {
	r.add("edge_enabled", oneIf(r.host.Edge != nil))
	if r.host.Edge == nil {
		r.add("connected_edges", r.host.Hub.Edges())
		return
	}
	s := r.host.Edge.Status()
	r.add("upstream_status", s.State())
	if s.Err != nil {
		r.add("upstream_error", oneLine(s.Err))
	} else {
		r.add("upstream_address", s.Address)
	}
	r.add("upstream_down", r.host.Edge.Fallback)
	r.add("upstream_slots_down", s.SlotsDown)
	r.add("upstream_requests", s.Requests)
	r.add("edges", s.Edges)
	r.add("edge_hot_limits", s.HotLimits)
	r.add("edge_unreported", s.Unreported)
	r.add("edge_refused_reports", s.RefusedReports)
	for source, n := range s.Answers {
		r.add("edge_answers_"+edge.Source(source).String(), n)
	}
}
