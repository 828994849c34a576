package e2e

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
)

// move is a Redis and a limitd to import it into.
type move struct {
	t        *testing.T
	url      string
	limitd   *server
	from, to client
}

// newMove gives the import a user that can only read.
func newMove(t *testing.T, limitdFlags ...string) *move {
	addr, s := startRedis(t), startLimitd(t, limitdFlags...)
	m := &move{t, "redis://reader:p%40ss@" + addr, s, connect(t, redis.Options{Addr: addr}), s.client()}
	m.from.expect("ACL SETUSER reader on >p@ss ~* +@read +@transaction +select +time", "OK")
	return m
}

func (m *move) run(wantCode int, flags ...string) string {
	m.t.Helper()
	output, code := run(m.t, limitdProgram, append([]string{"import", m.url, "--listen", m.limitd.addr}, flags...)...)
	if code != wantCode {
		m.t.Fatalf("exit code %d, want %d", code, wantCode)
	}
	return output
}

func (m *move) fill(script string) {
	m.t.Helper()
	must(m.t, m.from.Eval(m.t.Context(), script+" return 1", nil).Err())
}

func (c client) database(db int) client {
	return connect(c.t, redis.Options{Addr: c.Options().Addr, DB: db})
}

// value gives a key's type and contents as text.
func (c client) value(key string) string {
	ctx := c.t.Context()
	switch kind := c.Type(ctx, key).Val(); kind {
	case "hash":
		return fmt.Sprint(kind, c.HGetAll(ctx, key).Val())
	case "zset":
		return fmt.Sprint(kind, c.ZRangeWithScores(ctx, key, 0, -1).Val())
	case "list":
		return fmt.Sprintf("%s%q", kind, c.LRange(ctx, key, 0, -1).Val())
	default:
		return kind + c.Get(ctx, key).Val()
	}
}

func expectSameKeys(t *testing.T, from, to client) {
	t.Helper()
	keys := from.Keys(t.Context(), "*").Val()
	to.expect("DBSIZE", fmt.Sprint(len(keys)))
	if len(keys) == 0 {
		t.Fatal("the source is empty")
	}
	for _, key := range keys {
		if want, got := from.value(key), to.value(key); got != want {
			t.Errorf("%q: got %.200s, want %.200s", key, got, want)
		}
		want, _ := from.Do(t.Context(), "PEXPIRETIME", key).Int64()
		got, err := to.Do(t.Context(), "PEXPIRETIME", key).Int64()
		if err != nil || max(got-want, want-got) > 1000 || (got < 0) != (want < 0) {
			t.Errorf("%q expires at %d, want %d (error %v)", key, got, want, err)
		}
	}
}

func TestImportCopiesEveryTypeAndSize(t *testing.T) {
	m := newMove(t)
	m.fill(`for _, n in ipairs{1, 511, 512, 513, 16384, 40000} do
			for i = 1, n do
				redis.call('HSET', 'h' .. n, 'f' .. i, i)
				redis.call('ZADD', 'z' .. n, i / 7, 'm' .. i)
				redis.call('RPUSH', 'l' .. n, i)
			end
			redis.call('SET', 's' .. n, string.rep('x', n), 'EX', 600)
			redis.call('EXPIRE', 'l' .. n, 700)
			redis.call('EXPIRE', 'z' .. n, 800)
		end
		for i = 1, 2500 do redis.call('SET', 'k' .. i, i, 'EX', 1000 + i) end
		for i = 1, 12 do redis.call('RPUSH', 'wide', string.rep('w', 2^20) .. i) end
		redis.call('SET', 'long', string.rep('x', 8 * 2^20 - 2048))
		redis.call('SET', '', '')
		redis.call('SET', '\0\255\r\n', '\0\255\r\n')
		redis.call('ZADD', 'z1', 'inf', 'top', '-inf', 'bottom', '1e-300', 'tiny')
		redis.call('HSET', 'order', 'z', 1, 'a', 2, 'm', 3)`)
	m.from.database(15).expect("SET other 1 EX 500", "OK")
	expectAll(t, m.run(0), "2530 of 2530 keys copied")
	expectSameKeys(t, m.from, m.to)
	expectSameKeys(t, m.from.database(15), m.to.database(15))
	m.to.expect("HKEYS order", "[z a m]")
	m.from.expect("ACL LOG", "[]")
}

func TestImportOfOneDatabaseAndPattern(t *testing.T) {
	m := newMove(t)
	m.from.expect("SET rl:a 0", "OK")
	m.from.database(3).expect("MSET rl:a 3 cache:a 3", "OK")
	m.url += "/3"
	m.run(0, "--match", "rl:*")
	m.to.expect("DBSIZE", "0")
	m.to.database(3).expect("KEYS *", "[rl:a]")
}

func TestImportAgain(t *testing.T) {
	m := newMove(t)
	m.fill(`redis.call('MSET', 'count', 1, 'native', 1) redis.call('HSET', 'hash', 'old', 1)
		for i = 1, 600 do redis.call('RPUSH', 'list', i) redis.call('RPUSH', 'native-list', i) end`)
	m.to.expect("THROTTLE native 1 1/h AND THROTTLE native-list 1 1/h", "[1")
	m.run(0)
	m.to.expect("INCRBY count 10", "11")
	m.fill(`redis.call('SET', 'new', 1) redis.call('HSET', 'hash', 'new', 1) redis.call('HDEL', 'hash', 'old') redis.call('LPOP', 'list')`)
	expectAll(t, m.run(0), "1 of 6 keys copied", "3 kept as limitd has them", "2 kept, since limitd has a native limit")
	m.to.expect("MGET count new", "[11 1]")
	m.to.expect("LLEN list", "600")

	expectAll(t, m.run(0, "--replace"), "4 of 6 keys copied")
	m.to.expect("MGET count new", "[1 1]")
	m.to.expect("HKEYS hash", "[new]")
	m.to.expect("LLEN list", "599")
	m.to.expect("THROTTLE native 1 1/h", "[0")
	m.to.expect("THROTTLE native-list 1 1/h", "[0")
}

func TestImportListsWhatItSkips(t *testing.T) {
	m := newMove(t)
	m.fill(`redis.call('SADD', 'set\n', 1) redis.call('SET', 'good', 1)
		redis.call('SET', 'long', string.rep('x', 9 * 2^20))
		redis.call('RPUSH', 'wide', 'a', string.rep('x', 8 * 2^20))
		for i = 1, 40000 do redis.call('HSET', 'large', i, i) end
		redis.call('HEXPIRE', 'large', 600, 'FIELDS', 1, 777)
		redis.call('HSETEX', 'small', 'EX', 600, 'FIELDS', 1, 'f', 1)
		redis.call('SET', 'private', 1)`)
	m.from.expect("ACL SETUSER reader resetkeys %R~[^p]*", "OK")
	expectAll(t, m.run(1), "1 of 7 keys copied", "6 of the keys could not be copied",
		`skipped "set\n" in database 0: limitd has no type "set"`,
		`"long" in database 0: too large`, `"wide" in database 0: too large`,
		`"large" in database 0: the hash has fields with their own expiry`, `"small" in database 0: the hash has fields`,
		`"private" in database 0: the source's user may not read it`)
	m.to.expect("KEYS *", "[good]")
}

func TestImportIntoAFullServer(t *testing.T) {
	m := newMove(t, "--max-memory", "4mb")
	m.fill(`for i = 1, 20000 do redis.call('RPUSH', 'list', string.rep('x', 500)) end`)
	expectAll(t, m.run(1), `"list" in database 0: limitd is full`)
	m.to.expect("DBSIZE", "0")
	m.fill(`for i = 1, 3000 do redis.call('SET', i, string.rep('x', 2000)) end`)
	expectAll(t, m.run(1), "skipped: limitd is full")
	m.to.expect("CONFIG SET maxmemory 100mb", "OK")
	m.run(0)
	expectSameKeys(t, m.from, m.to)
}

// whileRunning repeats a step until the function that it returns is called.
func whileRunning(step func()) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				step()
			}
		}
	})
	return sync.OnceFunc(func() { close(done); wg.Wait() })
}

func TestImportOfKeysThatChange(t *testing.T) {
	m := newMove(t)
	m.fill(`for i = 1, 100000 do redis.call('ZADD', 'large', i, i) end
		for i = 1, 40000 do redis.call('RPUSH', 'ring', i) end`)
	sizes, round := map[string]bool{}, 0
	stop := whileRunning(func() {
		round++
		sizes[m.to.do("ZCARD large")] = true
		m.from.Eval(t.Context(), `redis.call('LMOVE', 'ring', 'ring', 'LEFT', 'RIGHT')
			for i = 1, 100 do
				local turn = (i + ARGV[1]) % 4
				redis.call('DEL', i)
				if turn == 1 then redis.call('SET', i, 'v', 'EX', 600) end
				if turn == 2 then redis.call('HSET', i, 'f', 'v') end
				if turn == 3 then redis.call('RPUSH', i, 'v') redis.call('EXPIRE', i, 900) end
			end`, nil, round)
	})
	defer stop()
	output, _ := run(t, limitdProgram, "import", m.url, "--listen", m.limitd.addr)
	stop()
	expectAll(t, output, "keys copied")
	m.to.expect("ZCARD large", "100000")
	delete(sizes, "100000")
	if seen := slices.Collect(maps.Keys(sizes)); !slices.Equal(seen, []string{"0"}) {
		t.Errorf("a client saw a part of the set: %v", seen)
	}
	ring := m.to.LRange(t.Context(), "ring", 0, -1).Val()
	slices.Sort(ring)
	if len(slices.Compact(ring)) != 40000 {
		expectAll(t, output, `"ring" in database 0: it kept changing`)
		m.to.expect("EXISTS ring", "0")
	}
	for i := 1; i <= 100; i++ {
		key := fmt.Sprint(i)
		got := fmt.Sprint(m.to.value(key), " ", m.to.TTL(t.Context(), key).Val().Round(5*time.Minute))
		if !slices.Contains([]string{"none 0s", "stringv 10m0s", "hashmap[f:v] 0s", `list["v"] 15m0s`}, got) {
			t.Errorf("key %d never was %s", i, got)
		}
	}
}

func TestImportErrors(t *testing.T) {
	m := newMove(t)
	redisAddr, locked := m.from.Options().Addr, startLimitd(t, "--password", "secret")
	m.from.expect("SET k 1", "OK")
	m.from.expect("ACL SETUSER weak on >hidden ~* +@read +select +time", "OK")
	for cause, args := range map[string][]string{
		"must be a URL":         {"hidden@" + redisAddr},
		"percent-encode":        {"redis://:hidden%@" + redisAddr},
		"database number":       {m.url + "/x"},
		"out of range":          {m.url + "/99"},
		"WRONGPASS":             {"redis://reader:hidden@" + redisAddr},
		"needs +@read":          {"redis://weak:hidden@" + redisAddr},
		"password in the URL":   {"redis://" + locked.addr},
		"connection refused":    {"redis://127.0.0.1:" + freePort(t)},
		"start limitd first":    {m.url, "--listen", "127.0.0.1:" + freePort(t)},
		"is not a limitd":       {m.url, "--listen", redisAddr},
		"with --password":       {m.url, "--listen", locked.addr},
		"broken frame: \"HTTP/": {"redis://" + m.limitd.httpAddr},
	} {
		output, code := run(t, limitdProgram, append([]string{"import", args[0], "--listen", m.limitd.addr}, args[1:]...)...)
		if code == 0 || !strings.Contains(output, cause) || strings.Contains(output, "hidden") {
			t.Errorf("%q: exit code %d, want %q and no password:\n%s", args, code, cause, output)
		}
	}
	m.to.expect("DBSIZE", "0")
}

func TestImportOverTLS(t *testing.T) {
	withCertificate := httptest.NewTLSServer(nil)
	defer withCertificate.Close()
	flags := certificateFlags(t, withCertificate)
	m, tlsPort := newMove(t, append(flags, "--password", "secret")...), freePort(t)
	m.from.expect(fmt.Sprintf("CONFIG SET tls-cert-file %s tls-key-file %s tls-auth-clients no tls-port %s", flags[1], flags[3], tlsPort), "OK")
	m.from.expect("SET k 1", "OK")
	m.url = "rediss://reader:p%40ss@127.0.0.1:" + tlsPort
	t.Setenv("LIMITD_PASSWORD", "secret")
	expectAll(t, m.run(1, flags...), "the source", "unknown authority")
	t.Setenv("SSL_CERT_FILE", flags[1])
	expectAll(t, m.run(0, flags...), "1 of 1 keys copied")
}

// The two steps of docs/from-redis.md.
func TestASpentKeyStaysSpentThroughTheMove(t *testing.T) {
	m := newMove(t)
	remaining := func(c client, user string, cost int) (allowed, left int) {
		result, err := redis_rate.NewLimiter(c.Client).AllowN(t.Context(), user, redis_rate.PerHour(5), cost)
		must(t, err)
		return result.Allowed, result.Remaining
	}
	used := map[string]int{"spent": 5, "half": 3}
	for user, cost := range used {
		remaining(m.from, user, cost)
	}

	m.run(0, "--match", "rate:*")
	if allowed, _ := remaining(m.to, "spent", 1); allowed != 0 {
		t.Error("the import reset a spent key")
	}

	for user := range used {
		_, left := remaining(m.to, user, 0)
		m.to.expect(fmt.Sprintf("THROTTLE limit:%s 5 5/h COST %d FORCE", user, 5-left), "[1")
	}
	m.run(0, "--replace")
	m.to.expect("THROTTLE limit:spent 5 5/h", "[0 5 0")
	m.to.expect("THROTTLE limit:half 5 5/h COST 2", "[1 5 0")
	m.to.expect("THROTTLE limit:half 5 5/h", "[0 5 0")
}
