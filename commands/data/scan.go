package data

import (
	"math"
	"slices"
	"strconv"
	"sync"

	"limitd/commands"
	"limitd/engine"
	"limitd/internal/glob"
	"limitd/internal/resp"
	"limitd/internal/sys"
)

// keyScan writes the keys that match.
type keyScan struct {
	pattern string
	// keyType is nil for any type.
	keyType []byte
	// The reply has count keys so far, from start on.
	start, count int
}

// scanStep is the names of one step, one after the other.
type scanStep struct {
	names []byte
	ends  []int
}

var scanSteps = sync.Pool{New: func() any { return new(scanStep) }}

// run goes on from cursor until it has looked at that many keys. Each step locks one shard
// just to copy names, so a slow pattern holds nobody up.
func (s *keyScan) run(c *commands.Call, cursor engine.Cursor, atLeast int64) (engine.Cursor, error) {
	s.start = len(c.Out.Buf)
	room := scanSteps.Get().(*scanStep)
	names, ends := room.names, room.ends
	defer func() {
		if cap(names) <= commands.ReplyChunk {
			room.names, room.ends = names, ends
			scanSteps.Put(room)
		}
	}()
	step := func(c *commands.Call) error {
		covered, err := c.Host.Backend.Keyspace()
		if err != nil {
			return err
		}
		own := covered&cursor.Shards() != 0
		next, seen := c.Tx.Scan(c.DB, cursor, func(name []byte, t engine.Type) {
			if own && (s.keyType == nil || commands.Is(s.keyType, t.String())) {
				names = append(names, name...)
				ends = append(ends, len(names))
			}
		})
		cursor, atLeast = next, atLeast-int64(seen)
		return nil
	}
	for pacer := engine.NewPacer(); ; {
		names, ends = names[:0], ends[:0]
		if err := c.Locked(cursor.Shards(), step); err != nil {
			return 0, err
		}
		start := 0
		for _, end := range ends {
			if name := names[start:end]; glob.Match(s.pattern, sys.String(name)) {
				c.Out.Bulk(name)
				s.count++
			}
			start = end
		}
		if err := c.AdmitReply(commands.ReplyChunk); err != nil {
			return 0, err
		}
		if cursor == 0 || atLeast <= 0 {
			return cursor, nil
		}
		if !c.Atomic() {
			pacer.Pause()
		}
	}
}

// finish puts head before the keys, with their number.
func (s *keyScan) finish(out, head *resp.Writer) {
	head.Array(s.count)
	out.Buf = slices.Insert(out.Buf, s.start, head.Buf...)
}

func keys(c *commands.Call) error {
	s := keyScan{pattern: string(c.Args[1])}
	_, err := s.run(c, 0, math.MaxInt64)
	s.finish(c.Out, &resp.Writer{})
	return err
}

func scan(c *commands.Call) error {
	cursor, err := strconv.ParseUint(string(c.Args[1]), 10, 64)
	if err != nil {
		return commands.Error("ERR invalid cursor")
	}
	s, count := keyScan{pattern: "*"}, int64(10)
	for options := c.Args[2:]; len(options) > 0; options = options[2:] {
		switch {
		case len(options) == 1:
			return commands.ErrSyntax
		case commands.Is(options[0], "match"):
			s.pattern = string(options[1])
		case commands.Is(options[0], "type"):
			s.keyType = options[1]
		case commands.Is(options[0], "count"):
			if count, err = commands.ParseInt(options[1]); err != nil {
				return err
			} else if count < 1 {
				return commands.ErrSyntax
			}
		default:
			return commands.ErrSyntax
		}
	}
	next, err := s.run(c, engine.Cursor(cursor), count)
	var head resp.Writer
	head.Array(2)
	head.String(strconv.FormatUint(uint64(next), 10))
	s.finish(c.Out, &head)
	return err
}
