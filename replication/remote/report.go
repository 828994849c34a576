package remote

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
)

// serialLifetime is how long the upstream keeps an edge's last serial number.
const serialLifetime = limiter.Week

// Report tells the upstream what an edge has done without it. The request's action is Force or Refund, on the limit that its
// term gives, or Release. A forced lease is taken or renewed.
//
// A report takes effect once, however often it is sent. Each shard keeps the last serial number of each edge in a hidden
// record, which is saved and replicated together with the report's effect.
type Report struct {
	// Serial rises with each report that the edge makes for a shard. It is 0 for one that is sent only once.
	Edge, Serial uint64
	// Policy is the one that the limit belongs to, if any.
	Policy []byte
	Units  int64
	// Age is the time since the last of the units was used.
	Age limiter.Micros
	// Call is the digest of the call that took a lease.
	Call uint64
}

// Run applies the report, unless it has been before.
func (p *Report) Run(x *decide.Decider, tx *engine.Tx, r *decide.Request, d *decide.Decision) (err error) {
	var last engine.Hidden
	last.Name(0, r.Keys[0].Shard()*engine.SlotsPerShard, xxh3.Uint128{Lo: p.Edge})
	tx.LoadHidden(&last)
	if p.Serial != 0 && len(last.Entries) > 0 && binary.LittleEndian.Uint64(last.Entries[0].Data) >= p.Serial {
		return nil
	}
	if r.Action == limiter.Release {
		err = x.DecideIn(tx, r, d)
	} else {
		err = x.Adjust(tx, r, &decide.Adjustment{Policy: p.Policy, Action: r.Action, Cost: p.Units, Call: p.Call, Age: p.Age}, d)
	}
	if err == nil && p.Serial != 0 {
		serial := binary.LittleEndian.AppendUint64(nil, p.Serial)
		last.Entries = []engine.HiddenEntry{{End: tx.Now().Mono + serialLifetime, Data: serial}}
		tx.SaveHidden(&last)
	}
	return err
}

func (*Report) kind() byte            { return reportKind }
func (*Report) results(c codec) codec { return c }

func (p *Report) fits(r *decide.Request) bool {
	switch r.Action {
	case limiter.Release:
		return true
	case limiter.Force, limiter.Refund:
		return namesOneState(r, p.Policy) && uint64(p.Units-1) < limiter.MaxUsage && uint64(p.Age) <= uint64(r.Terms[0].Limit.Period)
	}
	return false
}

func (p *Report) arguments(c codec) codec {
	number(&c, &p.Edge)
	number(&c, &p.Serial)
	c.text(&p.Policy)
	number(&c, &p.Units)
	number(&c, &p.Age)
	number(&c, &p.Call)
	return c
}
