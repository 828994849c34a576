package policy

import (
	"encoding/binary"
	"sync/atomic"

	"limitd/engine/collection"
	"limitd/engine/table"
)

// overrides maps keys to plans. The keys are in a table like the keyspace's, so that a
// million of them cost the collector nothing and their look-ups can overlap. Keys with
// equal plans share one.
type overrides struct {
	keys *table.Table
	// plans is indexed by the number in a key's record.
	plans   collection.Numbered[sharedPlan]
	numbers map[string]uint32
	used    *atomic.Int64
	// keyBytes counts the bytes in all keys.
	keyBytes int
}

type sharedPlan struct {
	*Plan
	keys int
}

func newOverrides(used *atomic.Int64) *overrides {
	return &overrides{keys: table.New(used), numbers: map[string]uint32{}, used: used}
}

// footprint estimates the memory of a shared plan.
func footprint(p *Plan) int64 {
	const perPlan, perLimit = 192, 160
	return int64(perPlan + 2*len(p.text) + perLimit*cap(p.limits))
}

func number(r table.Record) uint32 { return binary.LittleEndian.Uint32(r.Value()) }

// find returns the plan of key, or nil.
func (o *overrides) find(hash uint64, key []byte) *Plan {
	if e := o.keys.Find(hash, key); e.Record != nil {
		return o.plans.Values[number(e.Record)].Plan
	}
	return nil
}

func (o *overrides) set(key []byte, plan *Plan) {
	n := o.share(plan)
	hash := table.Hash(key)
	old := o.keys.Find(hash, key)
	if old.Record != nil {
		o.unshare(number(old.Record))
	} else {
		o.keyBytes += len(key)
	}
	o.keys.Put(old, hash, 0, key, binary.LittleEndian.AppendUint32(nil, n), table.Forever)
}

// remove takes out the override of key, if there is one.
func (o *overrides) remove(key []byte) {
	hash := table.Hash(key)
	e := o.keys.Find(hash, key)
	if e.Record == nil {
		return
	}
	o.unshare(number(e.Record))
	o.keys.Delete(e, hash)
	o.keyBytes -= len(key)
	if o.keys.Len() == 0 {
		o.keys.Clear()
		o.plans = collection.Numbered[sharedPlan]{}
	}
}

// notedSize estimates the bytes that all overrides take with their names and texts.
func (o *overrides) notedSize() int {
	const perOverride = 32
	return o.keyBytes + perOverride*o.keys.Len()
}

func (o *overrides) share(plan *Plan) uint32 {
	n, known := o.numbers[plan.text]
	if !known {
		n = o.plans.Add(sharedPlan{Plan: plan})
		o.numbers[plan.text] = n
		o.used.Add(footprint(plan))
	}
	o.plans.Values[n].keys++
	return n
}

func (o *overrides) unshare(n uint32) {
	shared := &o.plans.Values[n]
	shared.keys--
	if shared.keys > 0 {
		return
	}
	o.used.Add(-footprint(shared.Plan))
	delete(o.numbers, shared.text)
	o.plans.Remove(n)
}

// all yields each key, which is valid only until the next, with its plan.
func (o *overrides) all(yield func(key []byte, plan *Plan) bool) {
	for cursor, more := uint64(0), true; more; more = more && cursor != 0 {
		cursor = o.keys.Scan(cursor, func(r table.Record) {
			more = more && yield(r.Key(), o.plans.Values[number(r)].Plan)
		})
	}
}

// discard gives the memory back, once no decision can reach o.
func (o *overrides) discard() {
	o.keys.Clear()
	for _, shared := range o.plans.Values {
		if shared.Plan != nil {
			o.used.Add(-footprint(shared.Plan))
		}
	}
}
