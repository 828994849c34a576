package decide

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// Receipt says what a call has charged, so that Cancel can take it back. It is empty for a call that has charged nothing, and
// receipts can be joined by appending them. A receipt must be cancelled at most once.
//
// It is a list of fields, each of which has a stamp of 8 bytes, a kind, and what the kind says. The stamp is made of the key and
// its epoch, so a receipt is void on any data that may have lost the charge. There it would free some other call's usage.
type Receipt []byte

// The kinds of field in a Receipt.
const (
	// inlineCharge is the charge of a call without an id. Nothing else records it, so the field holds all of it.
	inlineCharge = iota
	// inlineLease is the same for a lease, which no entry records either.
	inlineLease
	// rememberedCall names an entry by its id's digest and its nonce. The entry has the charges, and counts the
	// attempts that rely on them. So cancelling a repeat frees nothing, unless all other attempts are cancelled too.
	rememberedCall
)

const stampSize = 8

// SplitLeases returns the part of r that is about leases, how many these are, and the rest of r.
func (r Receipt) SplitLeases() (leases Receipt, count int, rest Receipt) {
	for fields := wire.NewReader(r); fields.More(); {
		field := fields.Field()
		if len(field) > stampSize && field[stampSize] == inlineLease {
			leases = wire.AppendField(leases, field)
			count++
		} else {
			rest = wire.AppendField(rest, field)
		}
	}
	return leases, count, rest
}

// AllUnits stands for the whole of a charge.
const AllUnits = limiter.MaxUsage

// charge is what one state was charged.
type charge struct {
	identity  []byte
	fixedCost bool
	credits   credits
	receipt   limiter.Receipt
}

// append writes the time of the charge relative to base, which must move with the bytes from one node's clock to another's.
func (c *charge) append(dst []byte, base limiter.Micros) []byte {
	dst = wire.AppendField(dst, c.identity)
	dst = wire.AppendFlag(dst, c.fixedCost)
	return c.receipt.Append(c.credits.append(dst), base)
}

func readCharge(in *wire.Reader, base limiter.Micros) charge {
	return charge{in.Field(), in.Flag(), readCredits(in), limiter.ReadReceipt(in, base)}
}

// keepsReceipts says whether anybody could cancel the call's charges.
func (w *work) keepsReceipts() bool { return w.id != nil || w.request.Receipt != nil }

// lastingStamp is for a receipt that needs no epoch, because its entry proves the charge and no other attempt shares that.
func lastingStamp(key *engine.Key) uint64 { return xxh3.Hash(key.Name) }

func (w *work) stamp(key *engine.Key) uint64 { return key.Hash() ^ w.tx.Epoch(key) }

func (w *work) addToReceipt(stamp uint64, kind byte, contents []byte) {
	receipt := binary.AppendUvarint(*w.request.Receipt, uint64(stampSize+1+len(contents)))
	receipt = binary.LittleEndian.AppendUint64(receipt, stamp)
	receipt = append(receipt, kind)
	*w.request.Receipt = append(receipt, contents...)
}

func (w *work) addChargesToReceipt() {
	for c := range w.checks() {
		kind := byte(inlineCharge)
		if c.limit.HoldsLeases() {
			kind = inlineLease
		}
		if c.receipt.Units > 0 && (w.id == nil || kind == inlineLease) {
			inline := charge{c.Identity, c.fixedCost, *w.creditCell(c.key, c.Identity), c.receipt}
			w.buffer = inline.append(w.buffer[:0], 0)
			w.addToReceipt(w.stamp(c.key), kind, w.buffer)
		}
	}
}

func (w *work) addEntryToReceipt(term int, e entry) {
	if w.request.Receipt == nil || e[flagsAt]&charging == 0 {
		return
	}
	key := &w.request.Keys[term]
	stamp := w.stamp(key)
	if w.digest == (xxh3.Uint128{}) {
		stamp = lastingStamp(key) // it is an Adjustment's, which is never repeated
	}
	id := w.idDigest(term).Bytes()
	w.addToReceipt(stamp, rememberedCall, slices.Concat(id[:], e.nonce()))
}

// Cancel takes back up to that many units of each charge in a receipt that is on one of the request's keys, which tx holds. It
// never frees what another call has used. It returns how many of the receipt's fields it has cancelled, which leaves out those
// that are void, those of other keys, and leases that have been renewed.
func (x *Decider) Cancel(tx *engine.Tx, r *Request, receipt Receipt, units int64) (cancelled int) {
	w := x.begin(tx, r)
	for fields := wire.NewReader(receipt); fields.More(); {
		in := wire.NewReader(fields.Field())
		stamp := in.Word(binary.LittleEndian)
		kind := in.Byte()
		i := slices.IndexFunc(r.Keys, func(key engine.Key) bool { return stamp == w.stamp(&key) || stamp == lastingStamp(&key) })
		switch {
		case i < 0:
		case kind == rememberedCall:
			id := xxh3.Uint128{Hi: in.Word(binary.BigEndian), Lo: in.Word(binary.BigEndian)}
			w.cancelAttempt(&r.Keys[i], id, in.Rest(), units)
			cancelled++
		case w.cancelInline(&r.Keys[i], readCharge(&in, 0), units):
			cancelled++
		}
	}
	return cancelled
}

// cancelInline returns false if the charge stays: its receipt is void, or it is a lease that its call has renewed.
func (w *work) cancelInline(key *engine.Key, c charge, units int64) bool {
	limit, _, _, err := limiter.ParseIdentity(c.identity)
	if err == nil && limit.HoldsLeases() {
		w.loose.Identity = c.identity
		if w.tx.FindState(&w.loose, w.request.DB, key) && limiter.RenewedSince(w.loose.State(), w.now, &c.receipt) {
			return false
		}
	}
	return w.cancel(key, &c, units, *w.creditCell(key, c.identity)) > 0
}

// cancelAttempt withdraws one attempt of a remembered call. With the last one, the call is taken back and forgotten.
func (w *work) cancelAttempt(key *engine.Key, id xxh3.Uint128, nonce []byte, units int64) {
	w.openCalls(key, id)
	i := slices.IndexFunc(w.calls.Entries, func(e engine.HiddenEntry) bool { return bytes.Equal(entry(e.Data).nonce(), nonce) })
	if i < 0 {
		return
	}
	switch e := &w.calls.Entries[i]; e.Data[attemptsAt] {
	case math.MaxUint8:
	case 1:
		editCharges(e, func(c *charge) { w.cancelStored(key, c, units) })
		w.calls.Entries = slices.Delete(w.calls.Entries, i, i+1)
	default:
		e.Data[attemptsAt]--
	}
	w.tx.SaveHidden(&w.calls)
}

// editCharges lets edit change each charge of an entry.
func editCharges(e *engine.HiddenEntry, edit func(*charge)) {
	_, charges := entry(e.Data).contents()
	edited := slices.Clone(e.Data[:len(e.Data)-len(charges)])
	for in := wire.NewReader(charges); in.More(); {
		c := readCharge(&in, e.End)
		edit(&c)
		edited = c.append(edited, e.End)
	}
	e.Data = edited
}

func (w *work) cancelStored(key *engine.Key, c *charge, units int64) (taken int64) {
	_, present := w.storedCredits(c.identity)
	return w.cancel(key, c, units, present)
}

// cancel takes up to that many units off a charge, and returns how many it took. It may free fewer.
func (w *work) cancel(key *engine.Key, c *charge, units int64, present credits) (taken int64) {
	since, ok := present.since(c.credits)
	limit, _, rest, err := limiter.ParseIdentity(c.identity)
	if !ok || err != nil || len(rest) > 0 || !c.receipt.IsFor(&limit) {
		return 0
	}
	since.SameClock = limit.HoldsLeases() // their receipts are never stored, and so are valid in one epoch only
	var freed int64
	w.loose.Identity = c.identity
	if w.ledger != nil {
		taken, freed = w.cancelInLedger(key, c, units, since)
	} else if w.tx.FindState(&w.loose, w.request.DB, key) {
		taken = min(units, c.receipt.Units)
		var next limiter.State
		state, spare := w.tx.EditState(&w.loose)
		next, freed = limit.Cancel(state, w.now, &c.receipt, units, since, spare)
		if w.loose.Exists() || next.Body != nil {
			w.tx.SaveState(&w.loose, next)
		}
	}
	if freed > 0 {
		w.addCredits(key, c.identity, credits{cancelled: uint64(freed)})
		c.credits.cancelled += uint64(freed) // the receipt itself knows what it has freed
	}
	return taken
}

// refundID serves REFUND with an id, whose limits have been assessed at no cost. It says whether any term's id is remembered.
func (w *work) refundID(d *Decision) (known bool, err error) {
	for c := range w.checks() {
		if claim := w.claimOf(c); claim != nil && claim.Applies() {
			if err := w.ledger.Admit(claim, &limiter.Standing{}); err != nil {
				return false, err
			}
		}
	}
	var unrefunded [limiter.MaxTerms]int64
	for term := range w.request.Terms {
		var remembered bool
		unrefunded[term], remembered = w.refundTerm(term)
		known = known || remembered
	}
	if known && w.ledger != nil {
		w.unrefunded = slices.Clone(unrefunded[:len(w.request.Terms)])
	}
	if len(w.enforced) > 0 {
		for i := range w.enforced {
			w.assess(&w.enforced[i], limiter.Refund)
		}
		describe(w.enforced, true, d)
	}
	if !known {
		d.Allowed = false
		d.Wait = limiter.Never
	}
	return known, nil
}

// refundTerm cancels a term's cost from each state that its id has charged, from the newest call back. It returns the least
// that is left of the cost for any of those states.
func (w *work) refundTerm(i int) (left int64, known bool) {
	term := &w.request.Terms[i]
	key := &w.request.Keys[i]
	cost := int64(AllUnits)
	if term.HasCost {
		cost = term.Cost
	}
	left = cost
	taken := map[string]int64{}
	w.openCalls(key, w.idDigest(i))
	for j, e := range slices.Backward(w.calls.Entries) {
		known = known || e.Data[flagsAt]&charging != 0
		editCharges(&w.calls.Entries[j], func(c *charge) {
			if covers(term, c) {
				taken[string(c.identity)] += w.cancelStored(key, c, cost-taken[string(c.identity)])
				left = min(left, cost-taken[string(c.identity)])
			}
		})
	}
	if known {
		w.tx.SaveHidden(&w.calls)
	}
	return left, known
}

// covers says whether a term of a refund is about a charge. A policy covers all that was charged under its name, even by an
// earlier plan. A limit with a fixed cost counts calls, and so gets its units back only when the whole call is refunded.
func covers(term *limiter.Term, c *charge) bool {
	limit, policyName, _, _ := limiter.ParseIdentity(c.identity)
	if term.Policy == nil {
		return policyName == nil && limit.SharesState(&term.Limit)
	}
	return bytes.Equal(policyName, term.Policy) && (!c.fixedCost || !term.HasCost)
}
