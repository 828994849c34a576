package engine

import (
	"encoding/binary"
	"errors"

	"github.com/zeebo/xxh3"

	"limitd/engine/limiter"
	"limitd/engine/policy"
)

// Errand is an edge's business with one state. Its request has one term, which gives the limit even if it names a policy.
type Errand struct {
	Task Task
	// Units is as the task says.
	Units int64
	// Held is what the edge has left of earlier loans, and Scarce says that it has found the limit spent lately.
	Held   int64
	Scarce bool
	// ChargedAt is the Unix time of a loan, and Tenure marks the owner that made it. Borrow fills them for GiveBack.
	ChargedAt limiter.Micros
	Tenure    uint64
	// Edge and Serial, if that is not 0, make the errand happen once. An edge's serials rise within each shard.
	Edge, Serial uint64
	// Call is the digest of the call that took a lease.
	Call uint64

	// Borrow also fills these.

	// Lasts is how long the loan may be used, and Short says that it is less than was wanted.
	Lasts limiter.Micros
	Short bool
}

// Task is what an errand does.
type Task uint8

// The tasks.
const (
	// Borrow charges units ahead, and leaves their number in Units. The edge expects to use Units in a LoanHorizon. The decision
	// then says how the term's cost would fare.
	Borrow Task = iota
	// GiveBack returns Units that were charged and not used.
	GiveBack
	// Report charges Units, also past the limit, or refunds them if they are negative. With the action Clear, that comes first.
	// For a lease it takes or renews the one with the term's id.
	Report
	// Release ends the key's leases with the term's id. The decision is allowed if any was live.
	Release

	numTasks
)

const (
	// LoanHorizon is the time that an edge borrows for.
	LoanHorizon = 500 * limiter.Millisecond
	// LoanLifetime is how long a loan may be used, and a denial remembered.
	LoanLifetime = limiter.Second
	// serialLifetime is how long a shard remembers an edge's last report.
	serialLifetime = limiter.Week
)

// TakeErrand completes the request of an errand that has come from another node, and says whether it can be run.
func (r *Request) TakeErrand(policyName []byte) bool {
	e, term := r.Errand, &r.Terms[0]
	hasLimit := term.Policy == nil
	term.Policy = policyName
	return len(r.Terms) == 1 && hasLimit && e.Task < numTasks && (len(policyName) == 0 || policy.CheckName(string(policyName)) == nil) &&
		uint64(e.Units+limiter.MaxUsage) <= 2*limiter.MaxUsage && uint64(e.Held) <= limiter.MaxCount && uint64(e.ChargedAt) < 1<<55
}

var errOtherTenure = errors.New("the key's owner has changed since the charge")

// CheckTenure lets only the owner that made a charge take it back. A later one may never have had the charge, and would give
// back some other call's. It marks the request with the present owner's tenure.
func (r *Request) CheckTenure(present uint64) error {
	switch part, errand := r.Part, r.Errand; {
	case part != nil && part.Step == Undo && part.Tenure != present,
		errand != nil && errand.Task == GiveBack && errand.Tenure != present && errand.Tenure != AnyTenure:
		return errOtherTenure
	case part != nil:
		part.Tenure = present
	case errand != nil:
		errand.Tenure = present
	}
	return nil
}

// AnyTenure is for giving back a charge whose maker is not known.
const AnyTenure = 0

func (tx *Tx) runErrand(r *Request, d *Decision) (err error) {
	e, term := r.Errand, &r.Terms[0]
	if *d = (Decision{}); e.Serial != 0 && e.Serial <= tx.lastSerial(r) {
		return nil
	}
	if e.Task == Release {
		d.Allowed, err = tx.Release(r.DB, &r.Keys[0], term.ID)
	} else {
		err = tx.visitState(r, d)
	}
	if e.Serial != 0 && err == nil {
		p, _ := tx.locateSerial(r)
		tx.putID(p, binary.LittleEndian.AppendUint64(tx.work.spare[:0], e.Serial), serialLifetime)
	}
	return err
}

// An edge's last serial lies among the shard's ids, so it is stored and replicated in the same round as what it stands for.
func (tx *Tx) locateSerial(r *Request) (*idPlace, []byte) {
	owner := Key{slot: uint16(r.Keys[0].shard() * SlotsPerShard)}
	return tx.locateID(0, &owner, xxh3.Uint128{Lo: r.Errand.Edge})
}

func (tx *Tx) lastSerial(r *Request) uint64 {
	if _, serial := tx.locateSerial(r); serial != nil {
		return binary.LittleEndian.Uint64(serial)
	}
	return 0
}

func (tx *Tx) visitState(r *Request, d *Decision) error {
	w, e, term := &tx.work, r.Errand, &r.Terms[0]
	w.reset()
	w.add(&w.enforced, r, 0, &term.Limit, string(term.Policy), 0)
	c := &w.enforced[0]
	run := func(action limiter.Action, cost int64) error {
		c.demand.Cost, c.demand.Call = cost, e.Call
		_, err := tx.settle(r, action, w.enforced, false, d)
		return err
	}
	switch {
	case e.Task == Borrow:
		if err := run(limiter.Peek, 0); err != nil {
			return err
		}
		if tx.sizeLoan(e, term, d.Remaining); e.Units > 0 && run(limiter.Take, e.Units) != nil {
			e.Units = 0 // there is no room for a new key
		}
		return run(limiter.Peek, term.Cost)
	case e.Task == GiveBack:
		if tx.locateState(&c.statePlace, r.DB, &r.Keys[0]) && c.stored != nil && e.Units > 0 {
			tx.willWrite(&c.place)
			c.markWhole()
			tx.saveState(&c.statePlace, c.limit.GiveBack(c.state(), &tx.now, e.ChargedAt, e.Units, w.spare[:0]))
		}
		return nil
	case r.Action == limiter.Clear:
		if err := run(limiter.Clear, 0); err != nil {
			return err
		}
	}
	if e.Units < 0 {
		return run(limiter.Refund, -e.Units)
	}
	return run(limiter.Force, e.Units)
}

// MaxLoan returns the most that an edge holds of a limit: a tenth, and up to a quarter of a bucket that fills within a second.
func MaxLoan(l *limiter.Limit) int64 {
	if l.Algorithm != limiter.TokenBucket {
		return l.Max / 10
	}
	return l.Max / min(10, max(4, l.Span().CeilTo(limiter.Second/10)))
}

// sizeLoan turns e.Units from the edge's demand into what it gets. That is a quarter of what is left at most, so loans shrink to
// nothing as the limit nears. Once little is left but the refill, an edge gets three quarters.
func (tx *Tx) sizeLoan(e *Errand, term *limiter.Term, remaining int64) {
	l := &term.Limit
	e.ChargedAt, e.Lasts = tx.now.WallHigh, l.ClosesIn(&tx.now, LoanLifetime)
	// What is left of a loan when its window closes is lost to all edges.
	usable := int64(float64(e.Units) * min(1, float64(e.Lasts)/float64(LoanHorizon)))
	wanted, spare := min(usable, MaxLoan(l))-e.Held, remaining/4
	refill := float64(l.Max) * float64(LoanHorizon) / float64(l.Span()+1)
	if e.Scarce || l.Algorithm != limiter.FixedWindow && float64(remaining) < refill {
		spare = remaining - spare
	}
	if e.Units, e.Short = min(wanted, spare), spare < wanted; !l.Lends() || e.Units < 0 || e.Held+e.Units < term.Cost {
		e.Units = 0
	}
}
