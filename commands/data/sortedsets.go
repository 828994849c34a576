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
		keyed("zadd", "key [NX|XX] [GT|LT] [CH] [INCR] <score member> ...", fastGrowth, addMembers, "Adds members, or changes their scores."),
		keyed("zincrby", "key increment member", fastGrowth, addMembers, "Adds to a member's score."),
		keyed("zrem", "key member ...", fastWrite, as(engine.SortedSet, deleteNamed), "Removes members."),
		keyed("zcard", "key", fastRead, as(engine.SortedSet, length), "Counts the members."),
		keyed("zcount", "key min max", fastRead, onSpan(engine.SortedSet, scoreBounds, countSpan), "Counts the members within scores."),
		keyed("zscore", "key member", fastRead, as(engine.SortedSet, score), "Gives a member's score."),
		keyed("zrank", "key member [WITHSCORE]", fastRead, rank, "Gives a member's position."),
		keyed("zrange", "key start stop [BYSCORE|BYLEX] [REV]"+rangeOptions, commands.Reads, memberRange(rangeQuery{chooses: true}), "Gives a range of members."),
		keyed("zrevrange", "key start stop [WITHSCORES]", commands.Reads, memberRange(rangeQuery{reversed: true}), "Gives members by position, highest first."),
		keyed("zrangebyscore", "key min max"+rangeOptions, commands.Reads, memberRange(rangeQuery{by: scoreBounds}), "Gives the members within scores."),
		keyed("zrevrangebyscore", "key max min"+rangeOptions, commands.Reads, memberRange(rangeQuery{by: scoreBounds, reversed: true}),
			"Gives the members within scores, highest first."),
		keyed("zremrangebyscore", "key min max", commands.Writes, onSpan(engine.SortedSet, scoreBounds, removeMembers), "Removes the members within scores."),
		keyed("zremrangebyrank", "key start stop", commands.Writes, onSpan(engine.SortedSet, positionBounds, removeMembers), "Removes members by position."),
		keyed("zpopmin", "key [count]", fastWrite, popMembers(false), "Takes the lowest members."),
		keyed("zpopmax", "key [count]", fastWrite, popMembers(true), "Takes the highest members."),
	},
}

// addOptions is the options of ZADD.
type addOptions struct {
	conditions
	countChanged, increment bool
}

// parse returns the scores and members after the options.
func (o *addOptions) parse(args [][]byte) (pairs [][]byte, err error) {
options:
	for ; len(args) > 0; args = args[1:] {
		switch {
		case o.take(args[0]):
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
	case !found:
		c.Out.Null()
	case withScore:
		c.Out.Array(2)
		c.Out.Int(int64(position))
		c.Out.Double(score)
	default:
		c.Out.Int(int64(position))
	}
	return nil
}

func countSpan(c *commands.Call, _ *engine.Item, s span) error {
	return c.Int(s.len())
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
		it, popped, err := openEnd(c, engine.SortedSet, highest)
		if err != nil {
			return err
		}
		replyScored(c, it, popped, highest, len(c.Args) > 2 && c.Out.RESP3)
		removeSpan(it, popped)
		it.Save()
		return nil
	}
}
