package decide

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/engine/policy"
)

const (
	// DeniedMinutes is how many minutes of denials count, the present one among them.
	DeniedMinutes = 5
	// MaxDeniedKeySize is how much of a denied key's name is kept.
	MaxDeniedKeySize = 128
	// deniedPerShard is how many keys each shard keeps track of.
	deniedPerShard = 32
	// exactDenials is how many denials of each second a shard notes one by one. After that the
	// gaps between its samples grow with the count, so n denials cost about log n samples.
	exactDenials = 16
)

// DeniedKey is a key that one limit has denied lately, or would have.
type DeniedKey struct {
	// Key is cut to MaxDeniedKeySize.
	Key string
	DB  int
	// Policy is empty for a limit that the call itself gave.
	Policy string
	Limit  limiter.Limit
	// Result is Denied or ShadowDenied.
	Result policy.Result
	// Count is an estimate under heavy load, and low for a key that had to fight for its place.
	Count int64
	// Idle is the time since the last denial that was sampled.
	Idle limiter.Micros
}

// denials finds a shard's most-denied keys, by the Space-Saving algorithm over a sample.
type denials struct {
	// skip counts down to the next sample, which stands for gap denials.
	skip, gap int64
	// seen counts the denials of the second that ends at secondEnd.
	seen      int64
	secondEnd limiter.Micros
	minute    int64
	keys      []deniedKey
}

type deniedKey struct {
	hash uint64
	// rank is the key's counts, plus the rank of the key whose place it took in this minute.
	rank int64
	// counts starts with the present minute.
	counts [DeniedMinutes]int64
	last   limiter.Micros
	name   []byte
	db     int
	policy string
	limit  limiter.Limit
	result policy.Result
}

// noteDenial counts that c denied the call, or would have.
func (w *work) noteDenial(c *check, result policy.Result) {
	all := &w.shards[c.key.Shard()].denials
	now := w.now.Mono
	all.skip--
	if all.skip > 0 && now < all.secondEnd {
		return
	}
	weight := all.sample(now)
	k := all.entryFor(w.request, c, result)
	k.limit, k.last = *c.limit, now
	k.rank += weight
	k.counts[0] += weight
}

// sample returns how many denials the present one stands for, and picks the next.
func (all *denials) sample(now limiter.Micros) (weight int64) {
	weight = all.gap
	if now >= all.secondEnd {
		// What is left of a flood's last gap must not be put down to whoever comes next.
		weight, all.seen, all.secondEnd = 1, 0, now+limiter.Second
		all.age(now)
	}
	all.seen += weight
	// A fixed gap could keep step with a client's pattern.
	all.gap = 1 + rand.Int64N(1+2*(all.seen/exactDenials))
	all.skip = all.gap
	return weight
}

// age drops the counts that are too old.
func (all *denials) age(now limiter.Micros) {
	minute := int64(now / limiter.Minute)
	if minute <= all.minute {
		return
	}
	passed := min(minute-all.minute, DeniedMinutes)
	all.minute = minute
	for i := range all.keys {
		k := &all.keys[i]
		copy(k.counts[passed:], k.counts[:])
		clear(k.counts[:passed])
		k.rank = k.count()
	}
}

func (k *deniedKey) count() (n int64) {
	for _, count := range k.counts {
		n += count
	}
	return n
}

// entryFor returns the entry of c's key and limit. A new one takes the place of the lowest in rank.
func (all *denials) entryFor(r *Request, c *check, result policy.Result) *deniedKey {
	var lowest *deniedKey
	policyName := r.Terms[c.term].Policy
	for i := range all.keys {
		k := &all.keys[i]
		if k.hash == c.key.Hash() && k.db == r.DB && k.result == result && k.policy == string(policyName) && k.limit.SharesState(c.limit) {
			return k
		}
		if lowest == nil || k.rank < lowest.rank {
			lowest = k
		}
	}
	if len(all.keys) < deniedPerShard {
		all.keys = append(all.keys, deniedKey{})
		lowest = &all.keys[len(all.keys)-1]
	}
	name := append(lowest.name[:0], c.key.Name[:min(len(c.key.Name), MaxDeniedKeySize)]...)
	*lowest = deniedKey{hash: c.key.Hash(), rank: lowest.rank, name: name, db: r.DB, policy: string(policyName), result: result}
	return lowest
}

// MostDenied returns the keys that were denied lately, the most denied first. tx must hold all shards.
func (x *Decider) MostDenied(tx *engine.Tx) []DeniedKey {
	now := tx.Now().Mono
	var keys []*deniedKey
	for i := range x.shards {
		all := &x.shards[i].denials
		all.age(now)
		for j := range all.keys {
			if k := &all.keys[j]; k.count() > 0 {
				keys = append(keys, k)
			}
		}
	}
	slices.SortFunc(keys, func(a, b *deniedKey) int {
		return cmp.Or(cmp.Compare(b.count(), a.count()), bytes.Compare(a.name, b.name))
	})
	found := make([]DeniedKey, len(keys))
	for i, k := range keys {
		found[i] = DeniedKey{string(k.name), k.db, k.policy, k.limit, k.result, k.count(), max(0, now-k.last)}
	}
	return found
}
