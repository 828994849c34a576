//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

// A survey's calls hold these words, which each variation fills in.
const (
	// maxWord is the size of a limit.
	maxWord = "<max>"
	// memberField is the number of a member of a collection.
	memberField = idField
)

// job is a call that the survey times. A call that changes a collection puts it back as it was.
type job struct {
	name string
	// call and replies are as in a workload. fill gives a key what the call needs.
	call, fill string
	replies    []string
	setup      []string
	// standIn is the nearest that Redis can do, if it does not have the call.
	standIn *job
	// web is the same decision as the body of POST /v1/check.
	web string
	// listeners is how many connections subscribe to the channel.
	listeners int
	traits
}

type traits int

const (
	// notOnRedis and notOnValkey mark calls that they do not have.
	notOnRedis traits = 1 << iota
	notOnValkey
	// unscripted marks a call that a script cannot make.
	unscripted
	// lone marks a call whose cost grows with the data, so that it is sent one at a time.
	lone
	// limited marks a call whose first reply passes, and whose second denies.
	limited
	own = notOnRedis | notOnValkey
)

func newJob(name, call string, replies ...string) job {
	return job{name: name, call: strings.ReplaceAll(call, "<key>", key), replies: replies}
}

func (j job) filledBy(call string) job {
	j.fill = strings.ReplaceAll(call, "<key>", key)
	return j
}

func (j job) with(t traits) job {
	j.traits |= t
	return j
}

// decision is a limit command, beside that many calls of INCREX. Whether it passes is up to the variation.
func decision(name, call, web string, counters int) job {
	j := newJob(name, call, limit(name, call).orDenied().replies...).with(own | limited)
	if strings.HasPrefix(call, "CL.THROTTLE") {
		slices.Reverse(j.replies)
	}
	var calls []string
	for _, name := range []string{"<key>", "<key>:0", "<key>:01"}[:counters] {
		calls = append(calls, "INCREX "+name+" UBOUND <max> EX 1000 ENX")
	}
	j.web, j.standIn = web, new(newJob(name, strings.Join(calls, " ; "), "*2 :").with(notOnValkey))
	return j
}

// members repeats a format for each member's number.
func members(format string, from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, " "+format, i)
	}
	return text.String()
}

// collections returns the commands that fill a hash, a sorted set and a list with that many members.
func collections(size int) (hash, sortedSet, list string) {
	fill := func(command, format string) string {
		const perCommand = 10_000
		var calls []string
		for from := 0; from < size; from += perCommand {
			calls = append(calls, command+" <key>"+members(format, from, min(from+perCommand, size)))
		}
		return strings.Join(calls, " ; ")
	}
	return fill("HSET", "m%08d 1"), fill("ZADD", "%[1]d m%08[1]d"), fill("RPUSH", "m%08d")
}

const surveyPolicy = "POLICY SET api THROTTLE <max> 0.001"

// families has one usual call of each.
func families() []job {
	hash, sortedSet, list := collections(smallCollection)
	policy := decision("policy", "LIMIT <key> api", `{"key":"<key>","policy":"api"}`, 1)
	policy.setup = []string{surveyPolicy}
	script := newJob("script", "EVALSHA sha:bucket 1 <key> <max> 0.001", "*3 :1 ", "*3 :0 ").with(unscripted | limited)
	script.setup = []string{"SCRIPT LOAD text:bucket"}
	return []job{
		decision("limit", "THROTTLE <key> <max> 0.001", `{"key":"<key>","limit":"THROTTLE <max> 0.001"}`, 1),
		decision("chain", "THROTTLE <key> <max> 0.001 AND SLIDE <key>:0 <max> 1000 AND WINDOW <key>:01 <max> 1d",
			`{"all":[{"key":"<key>","limit":"THROTTLE <max> 0.001"},{"key":"<key>:0","limit":"SLIDE <max> 1000"},{"key":"<key>:01","limit":"WINDOW <max> 1d"}]}`, 3),
		policy,
		newJob("string", "SET <key> "+idField+" EX 1000 ; GET <key>", "+OK $8 "),
		newJob("key", "EXPIRE <key> 1000 ; TTL <key>", ":1 :1000 ", ":0 :-2 ").filledBy("SET <key> 1"),
		newJob("hash", "HINCRBY <key> m"+memberField+" 1 ; HGET <key> m"+memberField, ":").filledBy(hash),
		newJob("sorted set", "ZINCRBY <key> 1 m"+memberField+" ; ZCOUNT <key> 5 +inf", "$", ",").filledBy(sortedSet),
		newJob("list", "LPUSH <key> m"+memberField+" ; RPOP <key>", ":").filledBy(list),
		newJob("transaction", "MULTI ; INCR <key> ; EXPIRE <key> 1000 ; EXEC", "+OK +QUEUED +QUEUED *2 :").with(unscripted),
		publishing("pub/sub", 1),
		script,
		newJob("connection", "ECHO <key>", "$"),
		newJob("server", "TIME", "*2 $10 "),
	}
}

func publishing(name string, listeners int) job {
	j := newJob(name, "PUBLISH "+channel+" <key>", ":")
	j.listeners = listeners
	return j
}

var nameOf = strings.NewReplacer("<key>", "k", memberField, "N", maxWord, "max").Replace

// table makes jobs of pairs of a call and the start of its reply. They are named after their commands.
func table(fill string, t traits, pairs ...string) (jobs []job) {
	for i := 0; i < len(pairs); i += 2 {
		jobs = append(jobs, newJob(nameOf(pairs[i]), pairs[i], pairs[i+1]).filledBy(fill).with(t))
	}
	return jobs
}

// collectionJobs has the commands on collections of that size.
func collectionJobs(size int) (jobs []job) {
	const m, score = " m" + memberField, " " + memberField
	hash, sortedSet, list := collections(size)
	var whole traits
	if size > smallCollection {
		whole = lone
	}
	all := fmt.Sprintf("*%d ", size)
	for _, part := range [][]job{
		table(hash, 0, "HGET <key>"+m, "$1 1 ", "HMGET <key>"+m+m, "*2 $1 1 ", "HSET <key>"+m+" 2", ":0 ", "HINCRBY <key>"+m+" 1", ":",
			"HINCRBYFLOAT <key>"+m+" 0.5", "$", "HDEL <key>"+m+" ; HSETNX <key>"+m+" 1", ":1 :1 ", "HLEN <key>", ":"),
		table(hash, whole, "HGETALL <key>", fmt.Sprintf("*%d ", 2*size), "HKEYS <key>", all),
		table(sortedSet, 0, "ZSCORE <key>"+m, "$", "ZRANK <key>"+m, ":", "ZCARD <key>", ":", "ZCOUNT <key>"+score+" +inf", ":",
			"ZINCRBY <key> 1"+m, "$", "ZREM <key>"+m+" ; ZADD <key>"+score+m, ":1 :1 ", "ZRANGE <key> 0 0 WITHSCORES", "*2 ",
			"ZRANGEBYSCORE <key>"+score+" +inf LIMIT 0 10", "*", "ZREVRANGE <key> 0 9", "*10 ",
			"ZREMRANGEBYSCORE <key>"+score+score+" ; ZADD <key>"+score+m, ":1 :1 ",
			"ZPOPMIN <key> ; ZADD <key> 0 m00000000", "*2 ", "ZREMRANGEBYRANK <key> 0 0 ; ZADD <key> 0 m00000000", ":1 :1 "),
		table(sortedSet, whole, "ZRANGE <key> 0 -1 WITHSCORES", fmt.Sprintf("*%d ", 2*size)),
		table(list, 0, "RPUSH <key>"+m+" ; LPOP <key>", ":", fmt.Sprint("LPUSH <key>", m, " ; LTRIM <key> 0 ", size-1), ":",
			fmt.Sprint("LINDEX <key> ", size/2), "$9 ", "LRANGE <key> 0 9", "*10 ", "LLEN <key>", ":"),
		table(list, whole, "LRANGE <key> 0 -1", all, "LREM <key> 1"+m+" ; RPUSH <key>"+m, ":1 "),
	} {
		jobs = append(jobs, part...)
	}
	return jobs
}

// commandJobs has the commands that are not on collections.
func commandJobs() (jobs []job) {
	for _, call := range []string{"SLIDE <key> <max> 1000", "SLIDE <key> <max> 1000 BUCKETS 10", "WINDOW <key> <max> 1d",
		"WINDOW <key> <max> month TZ Europe/Paris", "LEAK <key> <max> 0.001", "CL.THROTTLE <key> <max> 1 1000"} {
		jobs = append(jobs, decision(nameOf(call), call, "", 1))
	}
	// Redis has to keep the id too.
	once := decision("THROTTLE with ID", "THROTTLE <key> <max> 0.001 ID "+idField, "", 1)
	once.standIn.call += " ; SET id:" + idField + " 1 NX EX 1000"
	lease := decision("ACQUIRE", "ACQUIRE <key> <max> 1000 ID "+idField, "", 1)
	lease.standIn.call += " ; ZADD " + key + ":0 1 " + idField
	jobs = append(jobs, once, lease)
	admin := table("THROTTLE <key> 10 0.001", own, "INSPECT <key>", "*1 ", "ACQUIRE <key> 9 9 ID a ; RELEASE <key> a", "*5 :1 ", "TOPDENIED", "*",
		"POLICY SET api FOR <key> THROTTLE 5 1", "+OK ", "POLICY GET api FOR <key>", "*")
	for i := range admin {
		admin[i].setup = []string{surveyPolicy}
	}
	eval := newJob("EVAL", "EVAL text:bucket 1 <key> <max> 0.001", "*3 :")
	for _, part := range [][]job{
		admin,
		table("SET <key> 1", 0, "GET <key>", "$1 ", "SET <key> 2", "+OK ", "SET <key> 2 NX PX 1000000", "$-1 ", "GETEX <key> EX 1000", "$1 ", "GETSET <key> 1", "$1 ",
			"MGET <key> <key>:0 <key>:01", "*3 $1 ", "MSET <key> 1 <key>:0 1 <key>:01 1", "+OK ", "INCR <key>", ":", "INCRBYFLOAT <key> 0.1", "$",
			"EXISTS <key>", ":1 ", "TYPE <key>", "+string ", "PEXPIRE <key> 1000000", ":1 ", "PTTL <key>", ":-1 ", "DEL <key> ; SETNX <key> 1", ":1 :1 ",
			"MULTI ; RENAME <key> <key>:0 ; RENAME <key>:0 <key> ; EXEC", "+OK ", "WATCH <key> ; MULTI ; INCR <key> ; EXEC", "+OK +OK +QUEUED *1 ", "DBSIZE", ":"),
		table("", notOnValkey, "INCREX <key> UBOUND <max> EX 1000 ENX", "*2 :"),
		{eval, publishing("PUBLISH to none", 0), publishing("PUBLISH to 100", 100)},
		table("", 0, "PING", "+PONG ", "SELECT 0", "+OK ", "HELLO 2", "*14 ", "CLIENT SETNAME <key>", "+OK ", "CLIENT ID", ":", "CLIENT INFO", "$", "RESET", "+RESET ",
			"SUBSCRIBE <key> ; UNSUBSCRIBE <key>", "*3 ", "SCRIPT LOAD text:bucket", "$40 ", "SCRIPT EXISTS sha:bucket", "*1 ", "CONFIG GET maxmemory", "*2 ",
			"SLOWLOG LEN", ":", "COMMAND INFO GET", "*1 ", "INFO", "$", "CLIENT LIST", "$"),
	} {
		jobs = append(jobs, part...)
	}
	return jobs
}

// keyspaceJobs go through all keys.
func keyspaceJobs() []job {
	return table("SET <key> 1", lone, "KEYS *", "*", "KEYS *:00000001*", "*", "SCAN 0", "*2 ", "SCAN 0 COUNT 1000", "*2 ", "SCAN 0 MATCH *ff COUNT 1000", "*2 ")
}

// valueJobs move a string of that size.
func valueJobs(size int, t traits) []job {
	set := "SET <key> " + strings.Repeat("v", size)
	return []job{
		newJob(fmt.Sprint("SET of ", size, " bytes"), set, "+OK ").with(t),
		newJob(fmt.Sprint("GET of ", size, " bytes"), "GET <key>", fmt.Sprintf("$%d ", size)).filledBy(set).with(t),
	}
}
