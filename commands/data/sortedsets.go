package data

import (
	"math"

	"limitd/commands"
	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/sys"
)

const rangeOptions = " [LIMIT offset count] [WITHSCORES]"

var sortedSetFamily = &commands.Family{
	Group: "sorted-set", Category: "sortedset", Title: "Sorted sets",
	Commands: []*commands.Command{
		{Name: "zadd", Syntax: "key [NX|XX] [GT|LT] [CH] [INCR] <score member> ...", Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: addMembers,
			Summary: "Adds members, or changes their scores."},
		{Name: "zincrby", Syntax: "key increment member", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastGrowth, Run: addMembers, Summary: "Adds to a member's score."},
		{Name: "zrem", Syntax: "key member ...", Arity: -3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastWrite, Run: as(engine.SortedSet, deleteNamed), Summary: "Removes members."},
		{Name: "zcard", Syntax: "key", Arity: 2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.SortedSet, length), Summary: "Counts the members."},
		{Name: "zcount", Syntax: "key min max", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: byScore(countSpan), Summary: "Counts the members within scores."},
		{Name: "zscore", Syntax: "key member", Arity: 3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: as(engine.SortedSet, score), Summary: "Gives a member's score."},
		{Name: "zrank", Syntax: "key member [WITHSCORE]", Arity: -3, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastRead, Run: rank, Summary: "Gives a member's position."},
		{Name: "zrange", Syntax: "key start stop [BYSCORE|BYLEX] [REV]" + rangeOptions, Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads,
			Run: memberRange(rangeQuery{chooses: true}), Summary: "Gives a range of members."},
		{Name: "zrevrange", Syntax: "key start stop [WITHSCORES]", Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads,
			Run: memberRange(rangeQuery{reversed: true}), Summary: "Gives members by position, highest first."},
		{Name: "zrangebyscore", Syntax: "key min max" + rangeOptions, Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads,
			Run: memberRange(rangeQuery{by: scoreBounds}), Summary: "Gives the members within scores."},
		{Name: "zrevrangebyscore", Syntax: "key max min" + rangeOptions, Arity: -4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Reads,
			Run: memberRange(rangeQuery{by: scoreBounds, reversed: true}), Summary: "Gives the members within scores, highest first."},
		{Name: "zremrangebyscore", Syntax: "key min max", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Writes, Run: byScore(removeMembers),
			Summary: "Removes the members within scores."},
		{Name: "zremrangebyrank", Syntax: "key start stop", Arity: 4, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: commands.Writes, Run: byPosition(engine.SortedSet, removeMembers),
			Summary: "Removes members by position."},
		{Name: "zpopmin", Syntax: "key [count]", Arity: -2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastWrite, Run: popMembers(false), Summary: "Takes the lowest members."},
		{Name: "zpopmax", Syntax: "key [count]", Arity: -2, Keys: commands.FirstKey, Locks: commands.KeyLocks, Flags: fastWrite, Run: popMembers(true), Summary: "Takes the highest members."},
	},
}

// addOptions is the options of ZADD.
type addOptions struct{ nx, xx, gt, lt, countChanged, increment bool }

// parse returns the scores and members after the options.
func (o *addOptions) parse(args [][]byte) (pairs [][]byte, err error) {
options:
	for ; len(args) > 0; args = args[1:] {
		switch {
		case commands.Is(args[0], "nx"):
			o.nx = true
		case commands.Is(args[0], "xx"):
			o.xx = true
		case commands.Is(args[0], "gt"):
			o.gt = true
		case commands.Is(args[0], "lt"):
			o.lt = true
		case commands.Is(args[0], "ch"):
			o.countChanged = true
		case commands.Is(args[0], "incr"):
			o.increment = true
		default:
			break options
		}
	}
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		return nil, commands.ErrSyntax
	case o.nx && o.xx:
		return nil, commands.Error("ERR XX and NX options at the same time are not compatible")
	case o.nx && (o.gt || o.lt) || o.gt && o.lt:
		return nil, commands.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.increment && len(args) > 2:
		return nil, commands.Error("ERR INCR option supports a single increment-element pair")
	}
	return args, nil
}

func addMembers(c *commands.Call) error {
	o := addOptions{increment: c.Command.Name == "zincrby"}
	pairs, err := o.parse(c.Args[2:])
	if err != nil {
		return err
	}
	scores := make([]float64, 0, 8)
	for i := 0; i < len(pairs); i += 2 {
		score, ok := parseDouble(pairs[i])
		if !ok {
			return errNotFloat
		}
		scores = append(scores, score)
	}
	it, err := open(c, engine.SortedSet)
	if err != nil {
		return err
	}
	var count int64
	passed := false
	for i := range scores {
		name := sys.String(pairs[2*i+1])
		old, found := it.Get(name)
		if found && o.nx || !found && o.xx {
			continue
		}
		if found && o.increment {
			scores[i] += old.Score
			if math.IsNaN(scores[i]) {
				return commands.Error("ERR resulting score is not a number (NaN)")
			}
		}
		if found && (o.gt && scores[i] <= old.Score || o.lt && scores[i] >= old.Score) {
			continue
		}
		passed = true
		if !found || scores[i] != old.Score {
			count += commands.OneIf(!found || o.countChanged)
			it.Edit(&collection.Edit{Op: collection.Set, Entry: collection.Entry{Name: name, Score: it.Stored(name, scores[i], len(scores))}})
		}
	}
	it.Save()
	switch {
	case !o.increment:
		c.Out.Int(count)
	case passed:
		c.Out.Double(scores[0])
	default:
		c.Out.Null()
	}
	return nil
}

func score(c *commands.Call, it *engine.Item) error {
	if e, found := namedEntry(c, it); found {
		c.Out.Double(e.Score)
	} else {
		c.Out.Null()
	}
	return nil
}

func rank(c *commands.Call) error {
	withScore := len(c.Args) == 4
	if len(c.Args) > 4 {
		return commands.WrongArity(c.Command)
	} else if withScore && !commands.Is(c.Args[3], "withscore") {
		return commands.ErrSyntax
	}
	it, err := open(c, engine.SortedSet)
	if err != nil {
		return err
	}
	position, score, found := it.Rank(sys.String(c.Args[2]))
	switch {
	case !found && withScore:
		c.Out.NullArray()
		return nil
	case !found:
		c.Out.Null()
		return nil
	case withScore:
		c.Out.Array(2)
	}
	c.Out.Int(int64(position))
	if withScore {
		c.Out.Double(score)
	}
	return nil
}

func countSpan(c *commands.Call, _ *engine.Item, s span) error {
	c.Out.Int(int64(s.len()))
	return nil
}

func removeMembers(c *commands.Call, it *engine.Item, s span) error {
	removeSpan(it, s)
	it.Save()
	return countSpan(c, it, s)
}

// replyScored writes members with their scores, in pairs or as one flat array.
func replyScored(c *commands.Call, it *engine.Item, s span, backwards, paired bool) {
	c.Out.Array(s.len() * int(2-commands.OneIf(paired)))
	each(it, s, backwards, func(e collection.Entry) bool {
		if paired {
			c.Out.Array(2)
		}
		c.Out.String(e.Name)
		c.Out.Double(e.Score)
		return true
	})
}

func popMembers(highest bool) commands.Handler {
	return func(c *commands.Call) error {
		if len(c.Args) > 3 {
			return commands.ErrSyntax
		}
		count, counted, err := popCount(c)
		if err != nil {
			return err
		}
		it, err := open(c, engine.SortedSet)
		if err != nil {
			return err
		}
		popped := endOf(it.Len(), count, highest)
		replyScored(c, it, popped, highest, counted && c.Out.RESP3)
		removeSpan(it, popped)
		it.Save()
		return nil
	}
}
