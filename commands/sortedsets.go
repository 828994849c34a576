package commands

import (
	"math"

	"limitd/engine"
	"limitd/engine/collection"
	"limitd/internal/sys"
)

const rangeOptions = " [LIMIT offset count] [WITHSCORES]"

var sortedSetFamily = family{
	group: "sorted-set", category: "sortedset", title: "Sorted sets",
	commands: []*command{
		{name: "zadd", syntax: "key [NX|XX] [GT|LT] [CH] [INCR] <score member> ...", arity: -4, keys: firstKey, flags: fastGrowth, run: addMembers,
			summary: "Adds members, or changes their scores."},
		{name: "zincrby", syntax: "key increment member", arity: 4, keys: firstKey, flags: fastGrowth, run: addMembers, summary: "Adds to a member's score."},
		{name: "zrem", syntax: "key member ...", arity: -3, keys: firstKey, flags: fastWrite, run: as(engine.SortedSet, deleteNamed), summary: "Removes members."},
		{name: "zcard", syntax: "key", arity: 2, keys: firstKey, flags: fastRead, run: as(engine.SortedSet, length), summary: "Counts the members."},
		{name: "zcount", syntax: "key min max", arity: 4, keys: firstKey, flags: fastRead, run: byScore(countSpan), summary: "Counts the members within scores."},
		{name: "zscore", syntax: "key member", arity: 3, keys: firstKey, flags: fastRead, run: as(engine.SortedSet, score), summary: "Gives a member's score."},
		{name: "zrank", syntax: "key member [WITHSCORE]", arity: -3, keys: firstKey, flags: fastRead, run: rank, summary: "Gives a member's position."},
		{name: "zrange", syntax: "key start stop [BYSCORE|BYLEX] [REV]" + rangeOptions, arity: -4, keys: firstKey, flags: reads,
			run: memberRange(rangeQuery{chooses: true}), summary: "Gives a range of members."},
		{name: "zrevrange", syntax: "key start stop [WITHSCORES]", arity: -4, keys: firstKey, flags: reads,
			run: memberRange(rangeQuery{reversed: true}), summary: "Gives members by position, highest first."},
		{name: "zrangebyscore", syntax: "key min max" + rangeOptions, arity: -4, keys: firstKey, flags: reads,
			run: memberRange(rangeQuery{by: scoreBounds}), summary: "Gives the members within scores."},
		{name: "zrevrangebyscore", syntax: "key max min" + rangeOptions, arity: -4, keys: firstKey, flags: reads,
			run: memberRange(rangeQuery{by: scoreBounds, reversed: true}), summary: "Gives the members within scores, highest first."},
		{name: "zremrangebyscore", syntax: "key min max", arity: 4, keys: firstKey, flags: writes, run: byScore(removeMembers),
			summary: "Removes the members within scores."},
		{name: "zremrangebyrank", syntax: "key start stop", arity: 4, keys: firstKey, flags: writes, run: byPosition(engine.SortedSet, removeMembers),
			summary: "Removes members by position."},
		{name: "zpopmin", syntax: "key [count]", arity: -2, keys: firstKey, flags: fastWrite, run: popMembers(false), summary: "Takes the lowest members."},
		{name: "zpopmax", syntax: "key [count]", arity: -2, keys: firstKey, flags: fastWrite, run: popMembers(true), summary: "Takes the highest members."},
	},
}

// addOptions is the options of ZADD.
type addOptions struct{ nx, xx, gt, lt, countChanged, increment bool }

// parse returns the scores and members after the options.
func (o *addOptions) parse(args [][]byte) (pairs [][]byte, err error) {
options:
	for ; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "nx"):
			o.nx = true
		case is(args[0], "xx"):
			o.xx = true
		case is(args[0], "gt"):
			o.gt = true
		case is(args[0], "lt"):
			o.lt = true
		case is(args[0], "ch"):
			o.countChanged = true
		case is(args[0], "incr"):
			o.increment = true
		default:
			break options
		}
	}
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		return nil, errSyntax
	case o.nx && o.xx:
		return nil, replyError("ERR XX and NX options at the same time are not compatible")
	case o.nx && (o.gt || o.lt) || o.gt && o.lt:
		return nil, replyError("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.increment && len(args) > 2:
		return nil, replyError("ERR INCR option supports a single increment-element pair")
	}
	return args, nil
}

func addMembers(c *call) error {
	o := addOptions{increment: c.command.name == "zincrby"}
	pairs, err := o.parse(c.args[2:])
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
	it, err := c.open(engine.SortedSet)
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
				return replyError("ERR resulting score is not a number (NaN)")
			}
		}
		if found && (o.gt && scores[i] <= old.Score || o.lt && scores[i] >= old.Score) {
			continue
		}
		passed = true
		if !found || scores[i] != old.Score {
			count += oneIf(!found || o.countChanged)
			it.Edit(&collection.Edit{Op: collection.Set, Entry: collection.Entry{Name: name, Score: it.Stored(name, scores[i], len(scores))}})
		}
	}
	it.Save()
	switch {
	case !o.increment:
		c.out.Int(count)
	case passed:
		c.out.Double(scores[0])
	default:
		c.out.Null()
	}
	return nil
}

func score(c *call, it *engine.Item) error {
	if e, found := c.namedEntry(it); found {
		c.out.Double(e.Score)
	} else {
		c.out.Null()
	}
	return nil
}

func rank(c *call) error {
	withScore := len(c.args) == 4
	if len(c.args) > 4 {
		return wrongArity(c.command)
	} else if withScore && !is(c.args[3], "withscore") {
		return errSyntax
	}
	it, err := c.open(engine.SortedSet)
	if err != nil {
		return err
	}
	position, score, found := it.Rank(sys.String(c.args[2]))
	switch {
	case !found && withScore:
		c.out.NullArray()
		return nil
	case !found:
		c.out.Null()
		return nil
	case withScore:
		c.out.Array(2)
	}
	c.out.Int(int64(position))
	if withScore {
		c.out.Double(score)
	}
	return nil
}

func countSpan(c *call, _ *engine.Item, s span) { c.out.Int(int64(s.len())) }

func removeMembers(c *call, it *engine.Item, s span) {
	removeSpan(it, s)
	it.Save()
	countSpan(c, it, s)
}

// replyScored writes members with their scores, in pairs or as one flat array.
func (c *call) replyScored(it *engine.Item, s span, backwards, paired bool) {
	c.out.Array(s.len() * int(2-oneIf(paired)))
	each(it, s, backwards, func(e collection.Entry) bool {
		if paired {
			c.out.Array(2)
		}
		c.out.String(e.Name)
		c.out.Double(e.Score)
		return true
	})
}

func popMembers(highest bool) func(*call) error {
	return func(c *call) error {
		if len(c.args) > 3 {
			return errSyntax
		}
		count, counted, err := c.popCount()
		if err != nil {
			return err
		}
		it, err := c.open(engine.SortedSet)
		if err != nil {
			return err
		}
		popped := endOf(it.Len(), count, highest)
		c.replyScored(it, popped, highest, counted && c.out.RESP3)
		removeSpan(it, popped)
		it.Save()
		return nil
	}
}
