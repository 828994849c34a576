package decide

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
	"limitd/internal/wire"
)

// A call with an id is remembered in hidden records beside each of its keys. There are three kinds.
//
// A key's generation starts with 8 random bytes, and goes on with the credits of its states (credits.go). The other records
// count only in their generation, so DEL forgets any number of ids by removing one record.
//
// An id's record has an entry for each of the last few calls under that id on that key. The entries hold the receipts that
// REFUND cancels, and the one beside the call's first id holds the reply for a repeat.
//
// A reply record has the generation and one reply, and is named by the call's digest. It takes a reply that its id's record has
// no more room for. Older data directories have all replies in this form.

// IDLifetime is how long a call is remembered.
const IDLifetime = 10 * limiter.Second

const (
	digestSize     = 16
	generationSize = 8
	maxCallsPerID  = limiter.MaxTerms
)

// memory is the part of a decision's state that is about remembering the call under its id.
type memory struct {
	// id is nil for a call that has none. idTerm is the term that it follows.
	id     []byte
	idTerm int
	digest xxh3.Uint128
	// repeatable says that a repeat gets the same reply, which is not so for a call that takes leases.
	repeatable bool
	lifetime   limiter.Micros

	// generation and calls are the records that were opened last, of the key generationOf and the id callsOf.
	generation, calls, replies engine.Hidden
	generationOf               *engine.Key
	callsOf                    xxh3.Uint128
	newGeneration              [generationSize + 1]byte
	buffer                     []byte
}

func (m *memory) resetMemory() {
	m.id = nil
	m.repeatable = false
	m.lifetime = IDLifetime
	m.generationOf = nil
}

// identify fills the memory of a call that has an id, and gives each lease the call's digest.
func (w *work) identify() {
	r := w.request
	w.buffer = w.buffer[:0]
	if w.part != nil && w.part.ID != nil {
		w.id = w.part.ID
		w.idTerm = 0
		w.buffer = append(w.buffer, w.part.Call...)
	} else {
		w.idTerm = r.idTerm()
		w.id = r.Terms[w.idTerm].ID
	}
	w.buffer = r.appendCall(w.buffer)
	w.digest = xxh3.Hash128(w.buffer)
	// A lease has the digest of the whole call, however that is decided. So a cluster knows the lease that an edge has reported.
	call := w.digest.Lo
	if w.part != nil && len(w.part.Call) == digestSize {
		call = binary.BigEndian.Uint64(w.part.Call[digestSize/2:])
	}
	enforcedLease := markLeases(w.enforced, call)
	shadowLease := markLeases(w.shadow, call)
	// A lease in shadow mode must not change what the caller sees of enforced limits.
	takesLeases := enforcedLease || shadowLease && len(w.enforced) == 0 || w.part != nil && w.part.CallTakesLeases
	w.repeatable = r.Action != limiter.Peek && w.mode != policy.Off && !takesLeases
}

func markLeases(checks []check, call uint64) (found bool) {
	for i := range checks {
		if c := &checks[i]; c.takesLease() {
			c.demand.Call = call
			found = true
		}
	}
	return found
}

// mustRemember says that the call must fail if it cannot be remembered, since a retry would be charged again.
func (w *work) mustRemember() bool {
	return w.repeatable || w.part != nil && w.part.CallTakesLeases && !w.renewed && w.countsUsage(0)
}

// idOf returns the id that a term's charges are remembered under.
func (w *work) idOf(term int) []byte {
	if own := w.request.Terms[term].ID; own != nil {
		return own
	}
	return w.id
}

// shareEntry says whether two terms have the same key and id, and so one entry.
func (w *work) shareEntry(a, b int) bool {
	return a == b || w.request.sameKey(a, b) && bytes.Equal(w.idOf(a), w.idOf(b))
}

// leads says whether a term is the first of those that share its entry.
func (w *work) leads(term int) bool {
	for earlier := range term {
		if w.shareEntry(earlier, term) {
			return false
		}
	}
	return true
}

// countsUsage says whether any limit in a term's entry is other than a lease, which remembers its call itself.
func (w *work) countsUsage(term int) bool {
	for c := range w.checks() {
		if !c.limit.HoldsLeases() && w.shareEntry(c.term, term) {
			return true
		}
	}
	return false
}

// entry is one call in an id's record:
//
//	16 bytes  the call's digest
//	4 bytes   a nonce: a random number by which a Receipt names the entry
//	byte      flags
//	byte      how many attempts of the call rely on its charges
//	field     the reply, or nothing
//	...       its charges (receipt.go)
type entry []byte

const (
	nonceAt     = digestSize
	flagsAt     = nonceAt + 4
	attemptsAt  = flagsAt + 1
	entryHeader = attemptsAt + 1
)

// The flags of an entry.
const (
	// charging is for a call that was no refund and no CLEAR.
	charging = 1 << iota
	// unfinished is for a part of a call whose leases are still to be taken.
	unfinished
)

func (e entry) digest() xxh3.Uint128 {
	return xxh3.Uint128{Hi: binary.LittleEndian.Uint64(e), Lo: binary.LittleEndian.Uint64(e[8:])}
}

func (e entry) nonce() []byte { return e[nonceAt:flagsAt] }

func (e entry) contents() (reply, charges []byte) {
	in := wire.NewReader(e[entryHeader:])
	reply = in.Field()
	return reply, in.Rest()
}

// openGeneration loads a key's generation, and returns its first entry's data, or nil if it has none.
func (w *work) openGeneration(key *engine.Key) []byte {
	if w.generationOf != key {
		w.generationOf = key
		w.callsOf = xxh3.Uint128{}
		w.generation.Name(w.request.DB, key.Slot(), engine.GenerationName(key))
		w.tx.LoadHidden(&w.generation)
	}
	if len(w.generation.Entries) == 0 {
		return nil
	}
	return w.generation.Entries[0].Data
}

// idDigest returns what names a term's id.
func (w *work) idDigest(term int) xxh3.Uint128 { return xxh3.Hash128(w.idOf(term)) }

// openCalls loads the record of an id on a key into w.calls. It has no entries if the key has no generation.
func (w *work) openCalls(key *engine.Key, id xxh3.Uint128) {
	generation := w.openGeneration(key)
	if generation == nil {
		w.calls.Entries = w.calls.Entries[:0]
	} else if w.callsOf != id {
		w.nameCalls(key, generation, id)
		w.tx.LoadHidden(&w.calls)
		w.calls.Entries = slices.DeleteFunc(w.calls.Entries, func(e engine.HiddenEntry) bool { return len(e.Data) < entryHeader })
	}
}

// nameCalls needs no digest of the key, since no other key has the same generation.
func (w *work) nameCalls(key *engine.Key, generation []byte, id xxh3.Uint128) {
	w.callsOf = id
	id.Hi ^= binary.LittleEndian.Uint64(generation)
	w.calls.Name(w.request.DB, key.Slot(), id)
}

// findCall opens a term's record, and returns the newest entry of this call, or nil.
func (w *work) findCall(term int) entry {
	w.openCalls(&w.request.Keys[term], w.idDigest(term))
	for _, e := range slices.Backward(w.calls.Entries) {
		if entry(e.Data).digest() == w.digest {
			return e.Data
		}
	}
	return nil
}

// recall fills d with the first reply to the call, if that is remembered.
func (w *work) recall(d *Decision) bool {
	var reply []byte
	key := &w.request.Keys[w.idTerm]
	if e := w.findCall(w.idTerm); e != nil {
		reply, _ = e.contents()
	} else if generation := w.openGeneration(key); mayHaveReplyRecords(generation) {
		w.replies.Name(w.request.DB, key.Slot(), w.digest)
		w.tx.LoadHidden(&w.replies)
		if len(w.replies.Entries) > 0 && bytes.HasPrefix(w.replies.Entries[0].Data, generation) {
			reply = w.replies.Entries[0].Data[generationSize:]
		}
	}
	if len(reply) == 0 {
		return false
	}
	in := wire.NewReader(reply)
	next := func() int64 { return int64(in.Uvarint()) }
	*d = Decision{true, next(), next(), limiter.Micros(next()), limiter.Micros(next()), int(next())}
	return true
}

// A new generation has one more byte, which spares each call the search for a reply record until there is one.
func mayHaveReplyRecords(generation []byte) bool { return len(generation) == generationSize }

// relyOnEarlierCharges is for a repeat, which is allowed because of what an earlier attempt has charged. From now on, those
// charges are taken back only if this attempt is cancelled too.
func (w *work) relyOnEarlierCharges() {
	for term := range w.request.Terms {
		if !w.leads(term) || !w.countsUsage(term) {
			continue
		}
		e := w.findCall(term)
		if e == nil || e[flagsAt]&charging == 0 {
			continue
		}
		// A count that has reached its maximum stays there.
		if e[attemptsAt] < math.MaxUint8 {
			e[attemptsAt]++
		}
		w.tx.SaveHidden(&w.calls)
		w.addEntryToReceipt(term, e)
	}
}

// record keeps what is needed to answer the repeat of a call that was allowed, and to take its charges back.
func (w *work) record(d *Decision) {
	if w.request.Receipt != nil {
		w.addChargesToReceipt()
	}
	if w.id == nil || w.request.Action == limiter.Peek {
		return
	}
	if w.renewed {
		w.relyOnEarlierCharges()
	}
	// Where that was a must, the enforced limits have made sure of the room.
	if (len(w.enforced) == 0 || !w.mustRemember()) && w.tx.AdmitHidden() != nil {
		return
	}
	for term := range w.request.Terms {
		switch {
		case !w.leads(term):
		case w.repeatable && w.shareEntry(term, w.idTerm):
			w.remember(term, d)
		case isTraffic(w.request.Action) && !w.renewed && w.countsUsage(term):
			w.remember(term, nil)
		}
	}
}

// remember adds the call to the record of a term's id, with its reply unless that is nil.
func (w *work) remember(term int, reply *Decision) {
	key := &w.request.Keys[term]
	end := w.now.Mono + w.lifetime
	w.openCalls(key, w.idDigest(term))
	if len(w.generation.Entries) == 0 {
		binary.LittleEndian.PutUint64(w.newGeneration[:], rand.Uint64())
		w.generation.Entries = append(w.generation.Entries, engine.HiddenEntry{Data: w.newGeneration[:]})
		w.nameCalls(key, w.newGeneration[:], w.idDigest(term))
	}
	if len(w.calls.Entries) >= maxCallsPerID {
		w.dropOldestCall(key)
	}

	e := w.appendEntry(w.buffer[:0], reply)
	for c := range w.checks() {
		if c.receipt.Units > 0 && !c.limit.HoldsLeases() && w.shareEntry(c.term, term) {
			stored := charge{c.Identity, c.fixedCost, w.keepCredits(c.Identity, end), c.receipt}
			e = stored.append(e, end)
		}
	}
	w.buffer = e
	first := &w.generation.Entries[0]
	first.End = max(first.End, end)
	w.tx.SaveHidden(&w.generation)
	w.calls.Entries = append(w.calls.Entries, engine.HiddenEntry{End: end, Data: e})
	w.tx.SaveHidden(&w.calls)
	w.callsOf = xxh3.Uint128{} // the new entry lies in the buffer, which is used again
	w.addEntryToReceipt(term, e)
}

// appendEntry appends the call's entry, up to its charges.
func (w *work) appendEntry(dst []byte, reply *Decision) []byte {
	var flags byte
	if isTraffic(w.request.Action) {
		flags |= charging
	}
	if w.part != nil && w.part.CallTakesLeases {
		flags |= unfinished
	}
	dst = binary.LittleEndian.AppendUint64(dst, w.digest.Hi)
	dst = binary.LittleEndian.AppendUint64(dst, w.digest.Lo)
	dst = binary.LittleEndian.AppendUint32(dst, rand.Uint32())
	dst = append(dst, flags, 1, 0)
	if reply != nil {
		start := len(dst)
		for _, n := range [...]int64{reply.Limit, reply.Remaining, int64(reply.Wait), int64(reply.Reset), int64(reply.Position)} {
			dst = binary.AppendUvarint(dst, uint64(n))
		}
		dst[start-1] = byte(len(dst) - start)
	}
	return dst
}

// dropOldestCall makes room in the open record. It drops the oldest refund or CLEAR, and only if there is none the oldest charge,
// which can then no longer be cancelled. A repeat of the dropped call still gets its reply.
func (w *work) dropOldestCall(key *engine.Key) {
	i := max(0, slices.IndexFunc(w.calls.Entries, func(e engine.HiddenEntry) bool { return e.Data[flagsAt]&charging == 0 }))
	oldest := w.calls.Entries[i]
	w.calls.Entries = slices.Delete(w.calls.Entries, i, i+1)
	reply, _ := entry(oldest.Data).contents()
	if len(reply) == 0 {
		return
	}
	generation := &w.generation.Entries[0].Data
	*generation = (*generation)[:generationSize]
	w.replies.Name(w.request.DB, key.Slot(), entry(oldest.Data).digest())
	w.replies.Entries = append(w.replies.Entries, engine.HiddenEntry{End: oldest.End, Data: slices.Concat(*generation, reply)})
	w.tx.SaveHidden(&w.replies)
}
