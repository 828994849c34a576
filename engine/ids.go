package engine

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"limitd/engine/limiter"
	"limitd/engine/table"
)

// IDLifetime is how long a repeat of a call gets the first reply.
const IDLifetime = 10 * limiter.Second

// Remembered calls live in a table of their own, in the shard of the key that the id
// follows. Two kinds of record are named by that key's slot and a digest, and each has
// the layout of one state:
//
//	a key's generation, by the digest of the key    8 random bytes
//	a call, by the digest of the call               the generation, then the reply
//
// A call counts only while its generation is the key's. So DEL forgets any number of
// ids by removing one record.
const (
	idNameSize     = 2 + 16
	generationSize = 8
)

// callID is what identifies a call that has an ID.
type callID struct {
	digest xxh3.Uint128
	key    *Key
	// remember says that the call is one to answer from memory.
	remember bool
}

// identify fills id, gives each lease the call's digest, and returns id.remember.
func (tx *Tx) identify(r *Request, id *callID) bool {
	for i := range r.Terms {
		if r.Terms[i].ID != nil {
			id.key = &r.Keys[i]
			break
		}
	}
	w := &tx.work
	switch {
	case r.Part != nil && len(r.Part.Call) > 0:
		id.key, w.encodedCall = &r.Keys[0], r.AppendCanonical(append(w.encodedCall[:0], r.Part.Call...))
	case id.key != nil:
		w.encodedCall = r.AppendCanonical(w.encodedCall[:0])
	default:
		return false
	}
	id.digest = xxh3.Hash128(w.encodedCall)
	enforcedLease, shadowLease := markLeases(w.enforced, id.digest.Lo), markLeases(w.shadow, id.digest.Lo)
	// A lease in shadow mode must not change what the caller sees of enforced limits.
	id.remember = r.Action != limiter.Peek && !enforcedLease && (!shadowLease || len(w.enforced) > 0)
	return id.remember
}

func markLeases(checks []check, call uint64) (found bool) {
	for i := range checks {
		if c := &checks[i]; c.takesLease() {
			c.demand.Call, found = call, true
		}
	}
	return found
}

// idPlace is the place of a record in the table of ids.
type idPlace struct {
	place
	name   [idNameSize]byte
	hidden Key
}

// locateID returns the contents of the live record with that digest, or nil.
func (tx *Tx) locateID(db int, owner *Key, digest xxh3.Uint128) (p *idPlace, contents []byte) {
	p = &tx.work.id
	binary.BigEndian.PutUint16(p.name[:], owner.slot)
	binary.BigEndian.PutUint64(p.name[2:], digest.Hi)
	binary.BigEndian.PutUint64(p.name[10:], digest.Lo)
	p.hidden = Key{p.name[:], table.Hash(p.name[:]), owner.slot}
	tx.locate(&p.place, idSpace(db), &p.hidden)
	if tx.timeLeft(&p.place) > 0 {
		s, _ := cutState(p.Value())
		contents = s.contents()
	}
	return p, contents
}

func (tx *Tx) putID(p *idPlace, contents []byte, lifetime limiter.Micros) {
	value := appendState(tx.work.value[:0], limiter.MonoDeadline(tx.now.Mono+lifetime), contents, nil)
	tx.put(&p.place, form(Limiter), value)
	tx.work.keepValue(value)
}

// recall fills d with the first reply to the call, if that is remembered.
func (tx *Tx) recall(r *Request, id *callID, d *Decision) bool {
	_, call := tx.locateID(r.DB, id.key, id.digest)
	if call == nil {
		return false
	}
	_, generation := tx.locateID(r.DB, id.key, xxh3.Hash128(id.key.Name))
	if string(generation) != string(call[:generationSize]) {
		return false
	}
	reply := call[generationSize:]
	next := func() int64 {
		n, size := binary.Uvarint(reply)
		reply = reply[size:]
		return int64(n)
	}
	*d = Decision{true, next(), next(), limiter.Micros(next()), limiter.Micros(next()), int(next())}
	return true
}

func (tx *Tx) remember(r *Request, id *callID, d *Decision) {
	// Enforced limits have made sure of the room.
	if len(tx.work.enforced) == 0 && !tx.store.memory.roomForID() {
		return
	}
	p, generation := tx.locateID(r.DB, id.key, xxh3.Hash128(id.key.Name))
	contents := append(tx.work.spare[:0], generation...)
	if generation == nil {
		contents = binary.LittleEndian.AppendUint64(contents, rand.Uint64())
	}
	tx.putID(p, contents, IDLifetime)
	for _, n := range [...]int64{d.Limit, d.Remaining, int64(d.Wait), int64(d.Reset), int64(d.Position)} {
		contents = binary.AppendUvarint(contents, uint64(n))
	}
	p, _ = tx.locateID(r.DB, id.key, id.digest)
	tx.putID(p, contents, IDLifetime)
}

func (tx *Tx) forgetIDs(db int, key *Key) {
	p, _ := tx.locateID(db, key, xxh3.Hash128(key.Name))
	tx.remove(&p.place)
}
