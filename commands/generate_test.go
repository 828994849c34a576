package commands_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Each pattern is a command in which a word that starts with $ stands for a random value, ? makes a word optional, and
// * stands for some of the words after it.
var patterns = strings.Split(strings.TrimSpace(`
GET $str
SET $any $value
SET $str $number
SET $str $value * NX XX GET KEEPTTL EX~$ex PX~$px EXAT~$at PXAT~$pxat IFEQ~$value IFNE~$value IFDEQ~$digest IFDNE~$digest EX junk
SETNX $any $value
SETEX $str $ex $value
PSETEX $str $px $value
GETSET $str $value
GETDEL $str
GETEX $str * PERSIST EX~$ex PX~$px EXAT~$at PXAT~$pxat NX
MGET $any ?$any ?$any
MSET $str $value ?$str ?$value
STRLEN $str
INCR $str
DECR $str
INCRBY $str $int
DECRBY $str $int
INCRBYFLOAT $str $number
INCREX $str * BYINT~$int LBOUND~$int UBOUND~$int SATURATE EX~$ex PXAT~$pxat PERSIST ENX
INCREX $str BYFLOAT $number * LBOUND~$number UBOUND~$number SATURATE PX~$px ENX
HSET $hash $name $value ?$name ?$value
HSET $hash $name $modest $name $value
HMSET $hash $name $value
HSETNX $hash $name $value
HGET $hash $name
HMGET $hash $name $name ?$name
HGETALL $hash
HKEYS $hash
HVALS $hash
HDEL $hash $name ?$name
HEXISTS $hash $name
HLEN $hash
HSTRLEN $hash $name
HINCRBY $hash $name $int
HINCRBYFLOAT $hash $name $modest
ZADD $zset $score $name $score $name
ZADD $zset $score $name ?$score ?$name
ZADD $zset ?NX ?CH ?INCR $score $name
ZADD $zset ?XX ?GT ?LT ?CH ?INCR $score $name
ZADD lex 0 $name 0 $name
ZINCRBY $zset $score $name
ZREM $zset $name ?$name
ZCARD $zset
ZCOUNT $zset $bound $bound
ZSCORE $zset $name
ZRANK $zset $name * WITHSCORE WITHSCORES
ZRANGE $zset $index $index * REV WITHSCORES LIMIT~$index~$index
ZRANGE $zset $bound $bound BYSCORE * REV WITHSCORES LIMIT~$index~$index BYLEX
ZRANGE lex $lex $lex BYLEX * REV LIMIT~$index~$index WITHSCORES
ZREVRANGE $zset $index $index * WITHSCORES REV
ZRANGEBYSCORE $zset $bound $bound * WITHSCORES LIMIT~$index~$index LIMIT
ZREVRANGEBYSCORE $zset $bound $bound * WITHSCORES LIMIT~$index~$index
ZREMRANGEBYSCORE $zset $bound $bound
ZREMRANGEBYRANK $zset $index $index
ZPOPMIN $zset * $index
ZPOPMAX $zset * $index
LPUSH $list $name ?$name ?$value
RPUSH $list $name ?$name ?$value
LPOP $list * $index
RPOP $list * $index
LLEN $list
LINDEX $list $index
LRANGE $list $index $index
LTRIM $list $index $index
LREM $list $index $name
DEL $any ?$any
UNLINK $any
EXISTS $any $any
TYPE $any
RENAME $small $small
RENAME $big $big
KEYS $glob
SCAN 0 COUNT 100000 * MATCH~$glob TYPE~hash TYPE~zset TYPE~string TYPE~nothing COUNT~0
TTL $any
PTTL $any
EXPIRETIME $any
PEXPIRETIME $any
PERSIST $any
EXPIRE $any $ex * NX XX GT LT junk
PEXPIRE $any $px * XX GT LT
EXPIREAT $any $at * NX GT LT
PEXPIREAT $any $pxat * XX LT
MULTI
EXEC
EXEC
EXEC
DISCARD
WATCH $any ?$any
UNWATCH
PUBLISH $name $value
EVAL $script 1 $any ?$value
EVAL_RO $script 1 $any $value
EVAL $script $index $any $value
PING * $value
ECHO $value
CLIENT SETNAME $value
CLIENT GETNAME
GET
NOTHING * $value`), "\n")

// rarePatterns would keep the keys from filling up if they were as frequent.
var rarePatterns = []string{"SELECT $index", "SELECT 0", "SELECT 0", "SELECT 0", "DBSIZE", "FLUSHDB * ASYNC junk", "$fill", "$fill", "$fill", "$fill"}

var scriptsToRun = []string{
	"return redis.call('GET', KEYS[1])", "return redis.pcall('INCR', KEYS[1])", "return redis.call('ZRANGE', KEYS[1], 0, 2, 'WITHSCORES')",
	"redis.setresp(3) return redis.call('ZPOPMIN', KEYS[1], 2)", "redis.call('RPUSH', KEYS[1], 1.5, 1e20) return redis.call('LPOP', 'l1')",
	"return redis.call('SET', 's1', ARGV[1], 'EX', 100000000)", "return redis.call('NOTHING')", "return redis.call('GET')",
	"return redis.call('MULTI')", "return redis.call('HGET', KEYS[1], 'a')", "redis.call('SELECT', 3) return redis.call('INCR', 'n')",
	"return redis.call('PUBLISH', 'c', 'm')", "#!lua flags=no-writes\nreturn redis.call('DEL', KEYS[1])", "#!lua\nreturn 34343.22",
}

// generator makes random commands, most of them valid and many at an edge.
type generator struct {
	*rand.Rand
	// expiries counts up, so that no two are near each other and the passing of real time decides nothing.
	expiries int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// mostly returns usual, and now and then one of the others.
func (g *generator) mostly(usual string, others ...string) string {
	if g.IntN(6) > 0 {
		return usual
	}
	return g.pick(others...)
}

func (g *generator) small(from, to int) string { return strconv.Itoa(from + g.IntN(to-from+1)) }

// Keys whose names start with big can be too large for Redis to keep their fields in order.
func (g *generator) key(kind string) string {
	if kind == "" || g.IntN(25) == 0 {
		kind = g.pick("s", "h", "z", "l")
	}
	return g.pick(kind+"1", kind+"2", "big"+kind)
}

func (g *generator) expiry(unit string, base int) string {
	g.expiries++
	return g.mostly(fmt.Sprint(base+(g.expiries*7919%90001+1)*1000, unit), "0", "-1", "x", "9223372036854775807", "-9223372036854775808", "1.5")
}

func (g *generator) value(kind string) string {
	switch kind {
	case "any":
		return g.key("")
	case "str", "hash", "zset", "list":
		return g.key(kind[:1])
	case "small":
		return g.pick("s", "h", "z", "l") + g.pick("1", "2")
	case "big":
		return "big" + g.pick("s", "h", "z", "l")
	case "name":
		return g.mostly(g.pick("a", "b", "c", "d", "e", "ab", "n7", "n30"), "", "\x00\xff", "a b", "-1")
	case "value":
		return g.mostly(g.small(0, 3), "", "text", " 1", "01", "-0", "1.5", "a\r\nb")
	case "int":
		return g.mostly(g.small(-9, 9), "9223372036854775807", "-9223372036854775808", "9223372036854775808", "+1", "1.0", "")
	case "index":
		return g.mostly(g.small(-4, 6), "-1", "100", "-100", "9223372036854775807", "-9223372036854775808", "x")
	case "number", "score":
		return g.mostly(g.pick(g.small(-5, 5), g.small(0, 5)+"."+g.small(0, 99), "0.1"),
			"inf", "-inf", "+Infinity", "nan", "1e17", "1.5e-7", "1e400", "1e-400", "1e5000", "-0", "0x10", ".5", "5.", "1e", " 1", "1 ", "",
			"1798881017.048261", "9007199254740993", "1_0", "+3", "123456789012345678901")
	case "modest": // A long value would cost a hash its order.
		return strings.Replace(g.value("number"), "1e400", "1e40", 1)
	case "bound":
		return g.mostly("", "(") + g.mostly(g.value("score"), "-inf", "+inf")
	case "lex":
		return g.mostly(g.pick("[", "(")+g.value("name"), "-", "+", "-", "+", "a", "")
	case "ex":
		return g.expiry("", 0)
	case "px":
		return g.expiry("000", 0)
	case "at":
		return g.mostly(g.expiry("", farFuture), "1")
	case "pxat":
		return g.mostly(g.expiry("499", farFuture), "1")
	case "digest":
		return g.pick("65cd25028f98f158", "65CD25028F98F158", "0123456789abcdef")
	case "glob":
		return g.pick("*", "s*", "?1", "[a-h]*", "[^b]?", "*[12]", "big[", `b\ig*`, "")
	}
	return g.pick(scriptsToRun...)
}

// farFuture is a Unix time beyond every expiry that is given from now.
const farFuture = 8_000_000_000

// fill makes a collection large.
func (g *generator) fill() []string {
	kind := g.IntN(3)
	args := [][]string{{"HSET", "bigh"}, {"ZADD", "bigz"}, {"RPUSH", "bigl"}}[kind]
	for i := range 520 {
		args = append(args, [][]string{{fmt.Sprint("n", i), "1"}, {g.small(-50, 50), fmt.Sprint("n", i)}, {g.pick("a", "b", "n7"), "a longer element"}}[kind]...)
	}
	return args
}

func (g *generator) command() (args []string) {
	pattern := g.pick(patterns...)
	if g.IntN(100) == 0 {
		pattern = g.pick(rarePatterns...)
	}
	if pattern == "$fill" {
		return g.fill()
	}
	fixed, options, _ := strings.Cut(pattern, " * ")
	words := strings.Fields(fixed)
	for options != "" && g.IntN(5) < 3 {
		words = append(words, strings.Split(g.pick(strings.Fields(options)...), "~")...)
	}
	for _, word := range words {
		word, optional := strings.CutPrefix(word, "?")
		if kind, random := strings.CutPrefix(word, "$"); random {
			word = g.value(kind)
		} else if g.IntN(10) == 0 && len(args) != 1 {
			word = strings.ToLower(word)
		}
		if !optional || g.IntN(2) == 0 {
			args = append(args, word)
		}
	}
	return args
}
