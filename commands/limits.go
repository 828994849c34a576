package commands

import (
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/internal/resp"
)

const (
	limitOptions = " [COST n] [ID id] [PEEK|FORCE|REFUND|CLEAR] [AND limit-command ...]"
	limitFlags   = writes | grows | fast | decides
)

var limitFamily = family{
	group: "limit", category: "limit", title: "Limits", own: true,
	notes: "[Limits](limits.md) gives the reply, the options and the values that these commands share.",
	commands: []*command{{
		name: "throttle", syntax: "key capacity rate" + limitOptions, arity: -4, keys: firstKey, flags: limitFlags, run: decideCall,
		summary: "Takes from a token bucket, which starts full and refills continuously.",
	}, {
		name: "slide", syntax: "key limit window [BUCKETS n]" + limitOptions, arity: -4, keys: firstKey, flags: limitFlags, run: decideCall,
		summary: "Allows at most the limit in any span of one window.",
		notes:   "With `BUCKETS n`, from 1 to 100, it keeps a weighted estimate over n buckets in place of the exact log.",
	}, {
		name: "window", syntax: "key limit window [TZ zone] [FROM date]" + limitOptions, arity: -4, keys: firstKey, flags: limitFlags, run: decideCall,
		summary: "Allows at most the limit in each fixed window of the clock or the calendar.",
		notes:   "`TZ` and `FROM` go with the bare words `day`, `week`, `month` and `year`.",
	}, {
		name: "leak", syntax: "key capacity rate" + limitOptions, arity: -4, keys: firstKey, flags: limitFlags, run: decideCall,
		summary: "Joins a queue that drains at a steady rate, and says when the caller's turn comes.",
	}, {
		name: "acquire", syntax: "key limit ttl [ID id] [COST n] [PEEK|FORCE|CLEAR] [AND limit-command ...]",
		arity: -4, keys: firstKey, flags: limitFlags, run: decideCall,
		summary: "Takes or renews a lease, of which at most the limit live at once.",
		notes:   "The id names the lease, so only `PEEK`, `CLEAR` and `COST 0` do without one.",
	}, {
		name: "release", syntax: "key id", arity: 3, keys: firstKey, flags: writes | fast | releases, run: release,
		summary: "Ends a lease.",
		notes:   "Replies 1 if the lease was live, in the key's own limit or a policy's, and otherwise 0.",
	}, {
		name: "limit", syntax: "key policy" + limitOptions, arity: -3, keys: firstKey, flags: limitFlags | namesPolicy, run: decideCall,
		summary: "Charges all the limits of a policy, or none.",
	}, {
		name: "cl.throttle", syntax: "key max_burst count period [quantity]", arity: -5, keys: firstKey, flags: limitFlags, run: cellThrottle,
		summary: "Takes from a token bucket, with the arguments and the reply of redis-cell.",
		notes: "The capacity is max_burst + 1, and the rate is count per period seconds. The reply is limited (1 on a denial), " +
			"limit, remaining, retry_after and reset_after. Times are whole seconds, rounded up. retry_after is -1 " +
			"when the call is allowed or can never pass.",
	}, {
		name: "inspect", syntax: "key", arity: 2, keys: firstKey, flags: reads | fast, run: inspect,
		summary: "Lists the live states of a key.",
		notes: "Each is a map of `algorithm`, `policy` (null for none), `period_ms`, `used` (rounded up) and `reset_ms`. " +
			"A sliding counter adds `buckets`. A calendar window adds `calendar` and `tz`, and its `period_ms` counts a " +
			"month as 30 days and a year as 365.",
	}, &topDeniedCommand},
}

// replyForm writes the reply to a request.
type replyForm func(*resp.Writer, *decide.Request, *decide.Decision)

// decideRequest decides the terms in c.request, and replies.
func (c *call) decideRequest(reply replyForm) (err error) {
	if c.host.Edge != nil {
		return c.decideAtEdge(reply)
	}
	r := &c.request
	r.DB, r.At = c.db, c.at
	r.LocateKeys(&c.key)
	if c.atomic {
		err = c.locked(r.Shards(), func(c *call) error { return c.host.Decider.DecideIn(&c.tx, &c.request, &c.decision) })
	} else {
		decideIt := c.host.Decide
		if c.home != nil {
			decideIt = c.host.Decider.Decide
		}
		err = decideIt(r, &c.decision)
		c.at = r.At
	}
	if err == nil {
		reply(c.out, r, &c.decision)
	}
	return err
}

func decideCall(c *call) error {
	if err := decide.Parse(&c.request, c.args); err != nil {
		return err
	}
	return c.decideRequest(writeDecision)
}

func writeDecision(out *resp.Writer, r *decide.Request, d *decide.Decision) {
	reply := []int64{
		oneIf(d.Allowed), d.Limit, d.Remaining,
		d.Wait.CeilTo(limiter.Millisecond), d.Reset.CeilTo(limiter.Millisecond), int64(d.Position),
	}
	if !r.IsChain() {
		reply = reply[:5]
	}
	out.Ints(reply...)
}

func cellThrottle(c *call) error {
	if len(c.args) > 6 {
		return wrongArity(c.command)
	}
	if err := decide.ParseCell(&c.request, c.args[1:]); err != nil {
		return err
	}
	return c.decideRequest(writeCellDecision)
}

func writeCellDecision(out *resp.Writer, _ *decide.Request, d *decide.Decision) {
	retry := int64(-1)
	if !d.Allowed {
		retry = d.Wait.CeilTo(limiter.Second)
	}
	out.Ints(oneIf(!d.Allowed), d.Limit, d.Remaining, retry, d.Reset.CeilTo(limiter.Second))
}

func release(c *call) error {
	if err := limiter.CheckID(c.args[2]); err != nil {
		return err
	}
	if limiter.CheckKey(c.args[1]) != nil {
		c.out.Int(0) // no limit has such a key
		return nil
	}
	decide.SetRelease(&c.request, c.args[1], c.args[2])
	return c.decideRequest(writeReleased)
}

func inspect(c *call) error {
	states, err := decide.Inspect(&c.tx, c.db, &c.key)
	if err != nil {
		return err
	}
	c.out.Array(len(states))
	for _, s := range states {
		l := &s.Limit
		isCounter, isCalendar := l.Algorithm == limiter.SlidingCounter, l.Calendar.Unit != limiter.NoCalendar
		c.out.Map(5 + int(oneIf(isCounter)+2*oneIf(isCalendar)))
		c.out.StringField("algorithm", l.Algorithm.String())
		c.out.String("policy")
		if s.Policy == "" {
			c.out.Null()
		} else {
			c.out.String(s.Policy)
		}
		c.out.IntField("period_ms", l.Period.CeilTo(limiter.Millisecond))
		c.out.IntField("used", s.Used)
		c.out.IntField("reset_ms", s.Reset.CeilTo(limiter.Millisecond))
		if isCounter {
			c.out.IntField("buckets", int64(l.Buckets))
		}
		if isCalendar {
			c.out.StringField("calendar", l.Calendar.Unit.String())
			c.out.StringField("tz", l.Calendar.Zone.String())
		}
	}
	return nil
}
