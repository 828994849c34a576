// Package limits is the limit commands, and those that manage policies.
package limits

import (
	"slices"

	"limitd/commands"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/internal/resp"
)

const limitFlags = commands.Writes | commands.Grows | commands.Fast | commands.Decides

// Families is this package's part of the command table.
var Families = []*commands.Family{limitFamily, policyFamily}

// algorithmCommands returns a row for each command that names an algorithm.
func algorithmCommands() (rows []*commands.Command) {
	for _, c := range limiter.Commands() {
		rows = append(rows, &commands.Command{
			Name: c.Name, Syntax: c.Syntax, Summary: c.Summary, Notes: c.Notes,
			FindKeys: chainKeys, Locks: commands.KeyLocks, Flags: limitFlags, Run: decideCall,
		})
	}
	return rows
}

var limitFamily = &commands.Family{
	Group: "limit", Category: "limit", Title: "Limits", Own: true,
	Notes: "[Limits](limits.md) gives the reply, the options and the values that these commands share.",
	Commands: append(algorithmCommands(), []*commands.Command{{
		Name: "release", Syntax: "key id", Locks: commands.KeyLocks, Flags: commands.Writes | commands.Fast | commands.Decides, Run: release,
		Summary: "Ends a lease.",
		Notes:   "Replies 1 if the lease was live, in the key's own limit or a policy's, and otherwise 0.",
	}, {
		Name: "limit", Syntax: "key policy" + limiter.CommonOptions, FindKeys: chainKeys,
		Locks: commands.KeyLocks, Flags: limitFlags | commands.NamesPolicy, Run: decideCall,
		Summary: "Charges all the limits of a policy, or none.",
	}, {
		Name: "cl.throttle", Syntax: "key max_burst count period [quantity]", Locks: commands.KeyLocks, Flags: limitFlags, Run: cellThrottle,
		Summary: "Takes from a token bucket, with the arguments and the reply of redis-cell.",
		Notes: "The capacity is max_burst + 1, and the rate is count per period seconds. The reply is limited (1 on a denial), " +
			"limit, remaining, retry_after and reset_after. Times are whole seconds, rounded up. retry_after is -1 " +
			"when the call is allowed or can never pass.",
	}, {
		Name: "inspect", Syntax: "key", Locks: commands.KeyLocks, Flags: commands.Reads | commands.Fast, Run: inspect,
		Summary: "Lists the live states of a key.",
		Notes: "Each is a map of `algorithm`, `policy` (null for none), `period_ms`, `used` (rounded up) and `reset_ms`. " +
			"A sliding counter adds `buckets`. A calendar window adds `calendar` and `tz`, and its `period_ms` counts a " +
			"month as 30 days and a year as 365.",
	}, &topDeniedCommand}...),
}

// chainKeys returns the keys of a chain. A call that is no chain, or is wrong, has only its first.
func chainKeys(c *commands.Call) (names [][]byte) {
	isAnd := func(arg []byte) bool { return commands.Is(arg, "and") }
	if !slices.ContainsFunc(c.Args[2:], isAnd) || c.Request.Parse(c.Args) != nil {
		return nil
	}
	for i := range c.Request.Terms {
		names = append(names, c.Request.Terms[i].Key)
	}
	return names
}

func decideCall(c *commands.Call) error {
	if err := c.Request.Parse(c.Args); err != nil {
		return err
	}
	return c.Decide(writeDecision)
}

func writeDecision(out *resp.Writer, r *decide.Request, d *decide.Decision) {
	reply := []int64{
		commands.OneIf(d.Allowed), d.Limit, d.Remaining,
		d.Wait.CeilTo(limiter.Millisecond), d.Reset.CeilTo(limiter.Millisecond), int64(d.Position),
	}
	if !r.IsChain() {
		reply = reply[:5]
	}
	out.Ints(reply...)
}

func cellThrottle(c *commands.Call) error {
	if len(c.Args) > 6 {
		return commands.WrongArity(c.Command)
	}
	if err := c.Request.ParseCell(c.Args[1:]); err != nil {
		return err
	}
	return c.Decide(writeCellDecision)
}

func writeCellDecision(out *resp.Writer, _ *decide.Request, d *decide.Decision) {
	retry := int64(-1)
	if !d.Allowed {
		retry = d.Wait.CeilTo(limiter.Second)
	}
	out.Ints(commands.OneIf(!d.Allowed), d.Limit, d.Remaining, retry, d.Reset.CeilTo(limiter.Second))
}

func release(c *commands.Call) error {
	if err := limiter.CheckID(c.Args[2]); err != nil {
		return err
	}
	if limiter.CheckKey(c.Args[1]) != nil {
		return c.Int(0) // no limit has such a key
	}
	c.Request.SetRelease(c.Args[1], c.Args[2])
	return c.Decide(writeReleased)
}

func writeReleased(out *resp.Writer, _ *decide.Request, d *decide.Decision) {
	out.Int(commands.OneIf(d.Allowed))
}

func inspect(c *commands.Call) error {
	states, err := decide.Inspect(&c.Tx, c.DB, &c.Key)
	if err != nil {
		return err
	}
	c.Out.Array(len(states))
	for _, s := range states {
		details := s.Limit.Details()
		c.Out.Map(5 + len(details))
		c.Out.StringField("algorithm", s.Limit.Algorithm.String())
		writePolicy(c.Out, s.Policy)
		c.Out.IntField("period_ms", s.Limit.Period.CeilTo(limiter.Millisecond))
		c.Out.IntField("used", s.Used)
		c.Out.IntField("reset_ms", s.Reset.CeilTo(limiter.Millisecond))
		for _, detail := range details {
			c.Out.String(detail.Name)
			commands.WriteValue(c.Out, detail.Value)
		}
	}
	return nil
}

// writePolicy writes the field that names a limit's policy, or is null.
func writePolicy(out *resp.Writer, name string) {
	out.String("policy")
	if name == "" {
		out.Null()
	} else {
		out.String(name)
	}
}
