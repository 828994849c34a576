package decide

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// credits counts what has lowered a state's usage, other than time. A receipt notes the counts at its charge. By what has been
// added since, a cancel avoids freeing units that are gone already, and whose room others have taken.
//
// They are counted in two places. A key's generation has them for the receipts under its ids, with which they are saved and
// replicated. A table in memory has them for the receipts that callers hold, which therefore cost no record.
type credits struct {
	refunded, cancelled, clears, rateChanges uint64
	// fastest is the highest rate that any of those changes has set.
	fastest limiter.Rate
}

func (c *credits) add(more credits) {
	c.refunded += more.refunded
	c.cancelled += more.cancelled
	c.clears += more.clears
	if more.rateChanges > 0 {
		c.rateChanges += more.rateChanges
		c.fastest = limiter.Faster(c.fastest, more.fastest)
	}
}

// since returns what was credited after the earlier counts, or false if a receipt from then is void.
func (c credits) since(earlier credits) (since limiter.Credits, ok bool) {
	since.Refunded = int64(min(c.refunded-earlier.refunded, limiter.Unknown))
	since.Cancelled = int64(min(c.cancelled-earlier.cancelled, limiter.Unknown))
	if c.rateChanges != earlier.rateChanges {
		since.Fastest = c.fastest
	}
	return since, c.clears == earlier.clears
}

// append writes a single 0 for a state that was never credited, as most are.
func (c credits) append(dst []byte) []byte {
	if c == (credits{}) {
		return append(dst, 0)
	}
	for _, n := range [...]uint64{1, c.refunded, c.cancelled, c.clears, c.rateChanges, c.fastest.Units, c.fastest.Scale} {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func readCredits(in *wire.Reader) credits {
	if in.Byte() == 0 {
		return credits{}
	}
	return credits{in.Uvarint(), in.Uvarint(), in.Uvarint(), in.Uvarint(), limiter.Rate{Units: in.Uvarint(), Scale: in.Uvarint()}}
}

// creditTable has the credits of a shard's states. Several share each cell, which can only make a cancel free less.
type creditTable [256]credits

func (w *work) creditCell(key *engine.Key, identity []byte) *credits {
	table := &w.shards[key.Shard()].credits
	return &table[xxh3.HashSeed(identity, key.Hash())%uint64(len(table))]
}

// storedCredits returns a state's entry in the open generation, or nil, and what that counts. Each entry after the first is
// a digest of an identity in 8 bytes, and then the counts.
func (w *work) storedCredits(identity []byte) (*engine.HiddenEntry, credits) {
	for i := 1; i < len(w.generation.Entries); i++ {
		e := &w.generation.Entries[i]
		in := wire.NewReader(e.Data)
		if in.Word(binary.LittleEndian) == xxh3.Hash(identity) {
			return e, readCredits(&in)
		}
	}
	return nil, credits{}
}

// keepCredits returns a state's counts in the open generation, and makes them last as long as a receipt that notes them.
func (w *work) keepCredits(identity []byte, end limiter.Micros) credits {
	e, counts := w.storedCredits(identity)
	if e != nil {
		e.End = max(e.End, end)
	}
	return counts
}

// addCredits must be called for everything that lowers a state's usage. It writes no record for a key without ids.
func (w *work) addCredits(key *engine.Key, identity []byte, more credits) {
	w.creditCell(key, identity).add(more)
	if w.openGeneration(key) == nil {
		return
	}
	g := &w.generation
	e, counts := w.storedCredits(identity)
	if e == nil {
		g.Entries = append(g.Entries, engine.HiddenEntry{End: g.Entries[0].End})
		e = &g.Entries[len(g.Entries)-1]
	}
	counts.add(more)
	e.Data = counts.append(binary.LittleEndian.AppendUint64(nil, xxh3.Hash(identity)))
	w.tx.SaveHidden(g)
}
