package commands

import (
	"limitd/engine/decide"
	"limitd/internal/resp"
	"limitd/replication/backend"
)

// A command on data is routed in two steps. The backend first places it, with no lock held. If that is here, Call.Locked asks
// again once it has the shards, since they may have gone to another node in between. It then fails with errMoved, before the
// handler has run, and the command is forwarded after all. Call.home is the key that both questions are about.
//
// A command in a transaction or a script is not routed, because the whole has been. Call.atomic is set for it.

// dispatch runs a client's command here, or sends it to where the backend places it.
func (c *Call) dispatch() error {
	switch cmd := c.Command; {
	case cmd.Has(Decides), cmd.Family == Transactions:
		return cmd.Run(c) // these ask the backend themselves
	case !cmd.Has(routed):
		c.flush()
		return c.Execute()
	}
	c.locateKeys()
	if c.Command.RunApart != nil {
		return c.route(backend.PerKey, &oneCommand)
	}
	return c.route(backend.Atomic, &oneCommand)
}

// work is the ways to run a command or a transaction, one for each place that the backend can give.
type work struct {
	here, apart Handler
	// elsewhere adds the work to the request for another node.
	elsewhere func(*Call, *request)
}

var oneCommand = work{
	here:      (*Call).executeLocated,
	apart:     func(c *Call) error { return c.Command.RunApart(c) },
	elsewhere: func(c *Call, r *request) { r.add(c) },
}

// route runs work on c.Keys.
func (c *Call) route(kind backend.Work, w *work) error {
	place, err := c.Host.Backend.Place(c.Keys, kind, c.At)
	if err != nil {
		return err
	}
	if place == backend.Here {
		if err := c.runHere(w); err != errMoved { //nolint:errorlint // it is never wrapped, and this is the hot path
			return err
		}
		c.Keys = append(c.Keys[:0], c.homeKey)
		place = backend.Owner
	}
	if place == backend.Apart {
		c.flush()
		return w.apart(c)
	}
	return c.forward(place, w)
}

func (c *Call) runHere(w *work) error {
	if len(c.Keys) == 0 {
		// Changes to the settings wait for each other, and are then made together.
		if !c.Command.Has(Setting) || len(c.waiting.changes) == 0 {
			c.flush()
		}
		return w.here(c)
	}
	if len(c.waiting.replies) > 0 {
		c.flushIfBehind(backend.ShardsOf(c.Keys) & (c.waiting.callShards | c.waiting.commandShards))
	}
	c.homeKey = c.Keys[0]
	c.home = &c.homeKey
	err := w.here(c)
	c.home = nil
	return err
}

// DecisionReply writes the reply to a limit call.
type DecisionReply func(*resp.Writer, *decide.Request, *decide.Decision)

// Decide decides c.Request, whose first key is c.Key. The reply may be written later, when another node has answered.
func (c *Call) Decide(reply DecisionReply) (err error) {
	r := &c.Request
	r.DB = c.DB
	r.LocateKeys(&c.Key)
	if c.atomic {
		err = c.Locked(r.Shards(), decideLocked)
	} else if decided, failure := c.tryDecide(reply); decided {
		err = failure
	} else {
		return nil
	}
	if err == nil {
		reply(c.Out, r, &c.decision)
	}
	return err
}

func decideLocked(c *Call) error {
	c.Request.At = c.At
	return c.Host.Decider.DecideIn(&c.Tx, &c.Request, &c.decision)
}

// tryDecide has c.Request wait unless it can be decided at once.
func (c *Call) tryDecide(reply DecisionReply) (decided bool, err error) {
	r, w := &c.Request, &c.waiting
	behindCall := false
	if len(w.replies) > 0 {
		c.flushIfBehind(r.Shards() & w.commandShards)
		behindCall = w.callShards&r.Shards() != 0
	}
	r.At = c.At
	if !behindCall {
		decided, err = c.Host.Backend.TryDecide(r, &c.decision)
		c.At = r.At
	}
	if !decided {
		c.awaitDecision(reply, !behindCall)
	}
	return decided, err
}

// ChangeReply writes the reply to a change that has been made.
type ChangeReply func(*Call, *backend.Change, backend.Outcome)

// ReplyOK is the usual ChangeReply.
func ReplyOK(c *Call, _ *backend.Change, _ backend.Outcome) { c.Out.OK() }

// Change changes a setting on all nodes that share it. The reply may be written later, when they have agreed.
func (c *Call) Change(change backend.Change, reply ChangeReply) error {
	if w := &c.waiting; !c.atomic {
		w.changes = append(w.changes, change)
		w.replies = append(w.replies, awaited{position: len(c.Out.Buf), toChange: reply})
		return nil
	}
	outcomes, err := c.Host.Backend.Change([]backend.Change{change})
	if err != nil {
		return err
	}
	return c.replyToChange(&change, outcomes[0], reply)
}

func (c *Call) replyToChange(change *backend.Change, outcome backend.Outcome, reply ChangeReply) error {
	if outcome.Refusal != "" {
		return Error(outcome.Refusal)
	}
	start := len(c.Out.Buf)
	reply(c, change, outcome)
	if outcome.Saved || c.Host.Snapshots == nil {
		return nil
	}
	c.replies.awaitsDisk = true
	// A full disk must not stop clients that load their scripts at each start, so its failure is not theirs.
	if change.Kind != backend.LoadScript && change.Kind != backend.FlushScripts {
		c.replies.unsaved = append(c.replies.unsaved, span{start, len(c.Out.Buf)})
	}
	return nil
}
