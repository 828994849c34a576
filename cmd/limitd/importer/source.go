package importer

import (
	"strconv"
	"strings"
	"time"

	"limitd/internal/resp"
)

// readSize is how much of a value one read asks for.
type readSize struct{ elements, stringBytes int }

var (
	// shallow is for a whole page of keys at once, and deep for one key.
	shallow = readSize{elements: 512, stringBytes: 16 << 10}
	deep    = readSize{elements: 16 << 10, stringBytes: resp.Authenticated.Bytes}
)

// kind is a type that limitd has too.
type kind struct {
	read, write string
	// width is the number of words in an element.
	width int
}

var (
	stringKind = &kind{"GETRANGE", "SET", 1}
	hashKind   = &kind{"HSCAN", "HSET", 2}
	sortedKind = &kind{"ZSCAN", "ZADD", 2}
	listKind   = &kind{"LRANGE", "RPUSH", 1}

	kinds = map[string]*kind{"string": stringKind, "hash": hashKind, "zset": sortedKind, "list": listKind}
)

// start is the cursor before a value's first piece, and after its last.
const start = "0"

// absent is the time to live of what does not exist.
const absent = -2

// entry is a key on its way, with the piece of its value that was read last.
type entry struct {
	key  string
	kind *kind
	// words are arguments for kind.write.
	words  []string
	cursor string
	// ttl is the milliseconds that were left at readAt, or negative for no expiry.
	ttl    int64
	readAt time.Time
	// problem is empty while the key can be copied.
	problem outcome
}

// source is the Redis. Nothing here sends it a command that writes.
type source struct {
	*conn
	// noFieldExpiry says that it is too old to have HPTTL.
	noFieldExpiry bool
}

// use selects a database, and returns its number of keys.
func (s *source) use(db int) int64 {
	s.do("SELECT", strconv.Itoa(db))
	return s.integer(s.do("DBSIZE"))
}

// has says whether there is such a database. A node of a cluster has only the first.
func (s *source) has(db int) bool {
	s.send("SELECT", strconv.Itoa(db))
	reply := s.receive()
	if db > 0 && strings.HasPrefix(reply.Text, "ERR ") {
		return false
	}
	s.good(reply)
	return s.err == nil
}

func (s *source) scan(cursor, match string) (next string, page []entry) {
	first, keys := s.pair(s.do("SCAN", cursor, "MATCH", match, "COUNT", "1000"))
	page = make([]entry, len(keys.Items))
	for i, key := range keys.Items {
		page[i] = entry{key: key.Text, cursor: start}
	}
	return first.Text, page
}

func (s *source) readTypes(page []entry) {
	for i := range page {
		s.send("TYPE", page[i].key)
	}
	for i := range page {
		e := &page[i]
		reply := s.receive()
		e.kind = kinds[reply.Text]
		switch {
		case strings.HasPrefix(reply.Text, "NOPERM") && strings.Contains(reply.Text, "key"):
			e.problem = forbidden
		case s.good(reply).Text == "none":
			e.problem = gone
		case e.kind == nil:
			e.problem = outcome("limitd has no type " + strconv.Quote(reply.Text))
		}
	}
}

// readPieces reads the next piece of each value. A transaction ties it to its expiry, or the count of
// one window could get the expiry of the next.
func (s *source) readPieces(page []entry, r readSize) {
	for i := range page {
		if e := &page[i]; e.problem == "" {
			s.send("MULTI")
			s.askForPiece(e, r)
			s.send("PTTL", e.key)
			s.send("EXEC")
		}
	}
	budget := maxRead
	asked := time.Now()
	for i := range page {
		e := &page[i]
		if e.problem != "" {
			continue
		}
		for range 3 {
			s.good(s.receive())
		}
		reply, fits := s.receiveWithin(&budget)
		if !fits {
			e.problem = tooLarge
			continue
		}
		piece, ttl := s.pair(reply)
		s.takePiece(e, piece, r)
		s.takeExpiry(e, ttl, asked)
	}
	s.findFieldExpiries(page)
}

func (s *source) askForPiece(e *entry, r readSize) {
	switch e.kind {
	case stringKind:
		s.send(e.kind.read, e.key, "0", strconv.Itoa(r.stringBytes))
	case listKind:
		s.send(e.kind.read, e.key, e.cursor, advance(e.cursor, r.elements-1))
	default:
		s.send(e.kind.read, e.key, e.cursor, "COUNT", strconv.Itoa(r.elements))
	}
}

// advance moves a list's cursor, which is an index.
func advance(cursor string, elements int) string {
	index, _ := strconv.Atoi(cursor) // it is start, or came from here
	return strconv.Itoa(index + elements)
}

func (s *source) takePiece(e *entry, piece resp.Reply, r readSize) {
	if piece.IsError() && strings.HasPrefix(piece.Text, "WRONGTYPE") {
		e.problem = changing
		return
	}
	s.good(piece)
	switch e.kind {
	case stringKind:
		piece.Items = []resp.Reply{piece}
		if len(piece.Text) > r.stringBytes {
			e.problem = tooLarge
		}
	case listKind:
		e.cursor = advance(e.cursor, r.elements)
		if len(piece.Items) < r.elements {
			e.cursor = start
		}
	default:
		var cursor resp.Reply
		cursor, piece = s.pair(piece)
		e.cursor = cursor.Text
	}
	e.words = make([]string, len(piece.Items)/e.kind.width*e.kind.width)
	for i := range e.words {
		if e.kind == sortedKind {
			e.words[i] = piece.Items[i^1].Text // ZADD takes the score first
		} else {
			e.words[i] = piece.Items[i].Text
		}
	}
}

func (s *source) takeExpiry(e *entry, ttl resp.Reply, asked time.Time) {
	e.ttl = s.integer(ttl)
	e.readAt = asked
	if e.ttl == absent {
		e.problem = gone
	}
}

// findFieldExpiries marks the hashes whose piece has a field with an expiry of its own.
func (s *source) findFieldExpiries(page []entry) {
	var asked []*entry
	for i := range page {
		if e := &page[i]; e.kind == hashKind && e.problem == "" && len(e.words) > 0 && !s.noFieldExpiry {
			args := []string{"HPTTL", e.key, "FIELDS", strconv.Itoa(len(e.words) / 2)}
			for field := 0; field < len(e.words); field += 2 {
				args = append(args, e.words[field])
			}
			s.send(args...)
			asked = append(asked, e)
		}
	}
	for _, e := range asked {
		switch reply := s.receive(); {
		case strings.HasPrefix(reply.Text, "ERR unknown command"):
			s.noFieldExpiry = true
		case strings.HasPrefix(reply.Text, "WRONGTYPE"):
			e.problem = changing
		default:
			s.takeFieldExpiries(e, s.good(reply).Items)
		}
	}
}

// takeFieldExpiries also drops the fields that have gone since they were read: they may have expired.
func (s *source) takeFieldExpiries(e *entry, ttls []resp.Reply) {
	words := e.words[:0]
	for i, ttl := range ttls[:min(len(ttls), len(e.words)/2)] {
		if left := s.integer(ttl); left >= 0 {
			e.problem = fieldExpiry
		} else if left != absent {
			words = append(words, e.words[2*i:2*i+2]...)
		}
	}
	e.words = words
}

// readValue gives each piece of a value to take, until there is a problem.
//
// A hash or sorted set may change meanwhile: a scan finds all that stays in it. A list has only
// indexes, which shift, so one of several pieces must hold still.
func (s *source) readValue(one []entry, take func(*entry)) {
	e := &one[0]
	for s.readPieces(one, deep); e.problem == "" && s.err == nil; s.readPieces(one, deep) {
		if e.kind == listKind && e.cursor != start {
			s.readLongList(e, take)
			return
		}
		take(e)
		if e.cursor == start || e.problem != "" {
			return
		}
	}
}

func (s *source) readLongList(e *entry, take func(*entry)) {
	s.do("WATCH", e.key)
	e.cursor = start
	for more := true; more; more = e.cursor != start && e.problem == "" && s.err == nil {
		s.askForPiece(e, deep)
		budget := maxRead
		piece, fits := s.receiveWithin(&budget)
		if !fits {
			e.problem = tooLarge
			break
		}
		s.takePiece(e, piece, deep)
		if e.problem == "" {
			take(e)
		}
	}
	s.do("MULTI")
	s.do("PTTL", e.key)
	asked := time.Now()
	if reply := s.do("EXEC"); len(reply.Items) == 1 {
		s.takeExpiry(e, reply.Items[0], asked)
	} else if e.problem == "" {
		e.problem = changing
	}
}
