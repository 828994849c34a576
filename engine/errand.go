package engine

import (
	"encoding/binary"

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
	// Age is, for Report, the time since the last of the units was used.
	Age limiter.Micros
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
	// GiveBack returns Units that were charged and not used, unless this data has lost the charge. It would then give back some other
	// call's.
	GiveBack
	// Report charges Units, also past the limit, or refunds them if they are negative.
	// For a lease it takes or renews the one with the term's id.
	Report
	// Release ends the key's leases with the term's id. The decision is allowed if any was live.
	Release

	numTasks
)

// TakeErrand completes the request of an errand that has come from another node, and says whether it can be run.
func (r *Request) TakeErrand(policyName []byte) bool {
	e, term := r.Errand, &r.Terms[0]
	hasLimit := term.Policy == nil
	term.Policy = policyName
	return len(r.Terms) == 1 && hasLimit && e.Task < numTasks && (len(policyName) == 0 || policy.CheckName(string(policyName)) == nil) &&
		uint64(e.Units+limiter.MaxUsage) <= 2*limiter.MaxUsage && uint64(e.Held) <= limiter.MaxCount && uint64(e.ChargedAt|e.Age) < 1<<55
}

// AnyTenure is for giving back a charge whose maker is not known.
const AnyTenure = 0

const markLifetime = limiter.Week

// A mark is a number that a shard keeps among its ids, so that it is stored and replicated in the same round as what it stands
// for. It is an edge's last serial, or the time of a tenure's last loan.
func serialMark(e *Errand) xxh3.Uint128 { return xxh3.Uint128{Lo: e.Edge} }
func loanMark(e *Errand) xxh3.Uint128   { return xxh3.Uint128{Hi: 1, Lo: e.Tenure} }

func (tx *Tx) locateMark(r *Request, name xxh3.Uint128) (p *idPlace, mark uint64) {
	p, contents := tx.locateID(0, &Key{slot: uint16(r.Keys[0].shard() * SlotsPerShard)}, name)
	if contents != nil {
		mark = binary.LittleEndian.Uint64(contents)
	}
	return p, mark
}

func (tx *Tx) hasReached(r *Request, name xxh3.Uint128, n uint64) bool {
	_, mark := tx.locateMark(r, name)
	return mark >= n
}

func (tx *Tx) setMark(r *Request, name xxh3.Uint128, n uint64) {
	p, _ := tx.locateMark(r, name)
	tx.putID(p, binary.LittleEndian.AppendUint64(tx.work.spare[:0], n), markLifetime)
}

func (tx *Tx) runErrand(r *Request, d *Decision) (err error) {
	w, e, term := &tx.work, r.Errand, &r.Terms[0]
	*d = (Decision{})
	if e.Serial != 0 && tx.hasReached(r, serialMark(e), e.Serial) {
		return nil
	}
	w.reset()
	w.add(&w.enforced, r, 0, &term.Limit, string(term.Policy), 0)
	switch e.Task {
	case Borrow:
		err = tx.lend(r, d)
	case GiveBack:
		tx.giveBack(r)
	case Report:
		err = tx.takeReport(r, d)
	default:
		d.Allowed, err = tx.Release(r.DB, &r.Keys[0], term.ID)
	}
	if e.Serial != 0 && err == nil {
		tx.setMark(r, serialMark(e), e.Serial)
	}
	return err
}

// settleErrand does an action to the errand's one limit.
func (tx *Tx) settleErrand(r *Request, action limiter.Action, cost int64, d *Decision) error {
	c := &tx.work.enforced[0]
	c.demand.Cost, c.demand.Call = cost, r.Errand.Call
	_, err := tx.settle(r, action, tx.work.enforced, false, d)
	return err
}

// rewrite replaces the state of the errand's limit, which has been located.
func (tx *Tx) rewrite(change func(*check, limiter.State, []byte) limiter.State) {
	c := &tx.work.enforced[0]
	if c.stored != nil {
		tx.willWrite(&c.place)
		c.markWhole()
	}
	tx.saveState(&c.statePlace, change(c, c.state(), tx.work.spare[:0]))
}

func (tx *Tx) takeReport(r *Request, d *Decision) error {
	e := r.Errand
	switch {
	case e.Units < 0:
		return tx.settleErrand(r, limiter.Refund, -e.Units, d)
	case r.Terms[0].Limit.Algorithm != limiter.SlidingLog || e.Units == 0:
		return tx.settleErrand(r, limiter.Force, e.Units, d)
	}
	err := tx.settleErrand(r, limiter.Peek, e.Units, d)
	if err == nil {
		err = tx.admit(tx.work.enforced)
	}
	if err == nil {
		tx.rewrite(func(c *check, s limiter.State, spare []byte) limiter.State {
			return c.limit.LogEarlier(s, &tx.now, e.Age, e.Units, spare)
		})
	}
	return err
}
