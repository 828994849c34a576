package importer

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"limitd/engine"
	"limitd/internal/resp"
)

const (
	// A write has at most maxWords, which Lua can unpack, and more than maxWriteBytes only for one element.
	maxWords, maxWriteBytes = 2048, 1 << 20
	// callOverhead covers a script, its fixed arguments and their framing.
	callOverhead = 1 << 10
)

// placeScript makes KEYS[1] in one step: from the command in ARGV[3...], or else from the draft KEYS[2].
// ARGV[1] is 1 to replace a value, and ARGV[2] is the Unix time of the expiry in milliseconds, or empty.
const placeScript = `local key, draft = KEYS[1], KEYS[2]
local found = redis.call('TYPE', key).ok
if found == 'limiter' then return 'limiter' end
if found ~= 'none' and ARGV[1] ~= '1' then return 'kept' end
if not draft then
if found ~= 'none' then redis.call('DEL', key) end
redis.call(ARGV[3], key, unpack(ARGV, 4))
elseif redis.call('PERSIST', draft) == 1 then redis.call('RENAME', draft, key)
else return 'lost' end
if ARGV[2] ~= '' then redis.call('PEXPIREAT', key, ARGV[2]) end
return 'done'`

// draftScript adds to a draft, which must exist unless ARGV[1] is 1. If the import dies, the draft expires.
const draftScript = `if ARGV[1] ~= '1' and redis.call('EXISTS', KEYS[1]) == 0 then return 'lost' end
redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))
redis.call('EXPIRE', KEYS[1], 300)
return 'done'`

var scriptOutcomes = map[string]outcome{"done": copied, "kept": kept, "limiter": native, "lost": full}

// target is the limitd.
type target struct {
	*conn
	replace bool
	clock   clock
	// draft is the key in which a large value is put together, and drafting says that it exists.
	draft    string
	drafting bool
}

func newTarget(c *conn, replace bool) *target {
	// limitd's default address is also Redis's, and the import must not write there.
	if info := c.do("INFO", "server"); !strings.Contains(info.Text, "limitd_version:") {
		c.fail(errors.New("this server is not a limitd; give limitd's address with --listen"))
	}
	return &target{conn: c, replace: replace, clock: c.readClock()}
}

// draftFor returns a new name in the slot of key, since in a cluster only such a one can be renamed to it.
func draftFor(key string) string {
	target := engine.NewKey([]byte(key))
	for tag := 0; ; tag++ {
		if candidate := engine.NewKey(strconv.AppendInt(nil, int64(tag), 10)); candidate.Slot() == target.Slot() {
			return "limitd-import:{" + strconv.Itoa(tag) + "}" + rand.Text()
		}
	}
}

// firstWrite returns how many of the words go into one write: 0 if their first element is too large for any.
func firstWrite(e *entry, words []string) (count int) {
	for size := len(e.key); count < min(len(words), maxWords); count += e.kind.width {
		for _, word := range words[count : count+e.kind.width] {
			size += len(word)
		}
		if count > 0 && size > maxWriteBytes || size > resp.Authenticated.Bytes-callOverhead {
			break
		}
	}
	return count
}

// fitsOneWrite says whether the entry holds its whole value, and sendWhole can take it.
func fitsOneWrite(e *entry) bool {
	return e.cursor == start && len(e.words) > 0 && firstWrite(e, e.words) == len(e.words)
}

func oneIf(condition bool) string {
	if condition {
		return "1"
	}
	return "0"
}

// expiry states an entry's expiry by limitd's clock, so neither the source's clock nor the time in transit counts.
func (t *target) expiry(e *entry) string {
	if e.ttl < 0 {
		return ""
	}
	readAt := t.clock.at(e.readAt).UnixMilli()
	return strconv.FormatInt(readAt+min(e.ttl, math.MaxInt64-readAt), 10)
}

// sendWhole starts to copy a key. A call of outcome must follow.
func (t *target) sendWhole(e *entry) {
	t.send(append([]string{"EVAL", placeScript, "1", e.key, oneIf(t.replace), t.expiry(e), e.kind.write}, e.words...)...)
}

func (t *target) outcome() outcome {
	reply := t.receive()
	if reply.IsError() && strings.HasPrefix(reply.Text, "OOM") {
		return full
	}
	result, known := scriptOutcomes[t.good(reply).Text]
	if !known {
		t.fail(fmt.Errorf("an unexpected reply: %.100q", reply))
	}
	return result
}

// addToDraft adds the entry's piece, or gives the entry a problem.
func (t *target) addToDraft(e *entry) {
	for words := e.words; len(words) > 0 && e.problem == ""; {
		count := firstWrite(e, words)
		if count == 0 {
			e.problem = tooLarge
			return
		}
		if !t.drafting {
			t.draft = draftFor(e.key)
		}
		t.send(append([]string{"EVAL", draftScript, "1", t.draft, oneIf(!t.drafting), e.kind.write}, words[:count]...)...)
		t.drafting = true
		words = words[count:]
		if result := t.outcome(); result != copied {
			e.problem = result
		}
	}
}

// placeDraft moves the finished draft to the entry's key.
func (t *target) placeDraft(e *entry) outcome {
	if !t.drafting { // every field went while the hash was read
		return changing
	}
	t.send("EVAL", placeScript, "2", e.key, t.draft, oneIf(t.replace), t.expiry(e))
	return t.outcome()
}

func (t *target) dropDraft() {
	if t.drafting {
		t.do("DEL", t.draft)
		t.drafting = false
	}
}

// obstacle returns why placeScript would now leave a key alone, which saves drafting it, or nothing.
func (t *target) obstacle(key string) outcome {
	switch found := t.do("TYPE", key).Text; {
	case found == "limiter":
		return native
	case found != "none" && !t.replace:
		return kept
	}
	return ""
}
