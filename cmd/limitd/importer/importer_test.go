package importer

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/redcon"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"redis://host":                   "host:6379   -1 false",
		"redis://[::1]/":                 "[::1]:6379   -1 false",
		"redis://pass@host:1/2":          "host:1  pass 2 false",
		"redis://:pass@host:1":           "host:1  pass -1 false",
		"rediss://user:p%2F%40@host:1/0": "host:1 user p/@ 0 true",
	} {
		s, db, err := ParseURL(text)
		if got := fmt.Sprintf("%s %s %s %d %v", s.Addr, s.User, s.Password, db, s.TLS != nil); err != nil || got != want {
			t.Errorf("%s: got %q, error %v, want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"", "host:1", "http://host", "redis://", "redis://host/-1", "redis://host?db=1", "redis://:se/cret@host"} {
		if _, _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q: got the error %v", text, err)
		}
	}
}

// fake serves the frames that answer gives. An empty one closes the connection.
func fake(t *testing.T, answer func(args [][]byte) string) Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go redcon.Serve(listener, func(conn redcon.Conn, command redcon.Command) { //nolint:errcheck // it ends with the listener
		if frame := answer(command.Args); frame == "" {
			conn.Close()
		} else {
			conn.WriteRaw([]byte(frame + "\r\n"))
		}
	}, nil, nil)
	return Server{Addr: listener.Addr().String()}
}

// importFromFake imports from a Redis without HPTTL that has a hash with an hour left in each of 17 databases,
// and whose clock is a day behind limitd's. It returns the expiry times that limitd got.
func importFromFake(t *testing.T, changes map[string]string) (expiries chan string, output string, err error) {
	frames := map[string]string{
		"TIME": "*2\r\n+1000000\r\n+0", "SELECT": "+OK", "DBSIZE": ":1", "SCAN": "*2\r\n+0\r\n*1\r\n+k", "TYPE": "+hash",
		"MULTI": "+OK", "HSCAN": "+QUEUED", "PTTL": "+QUEUED", "HPTTL": "-ERR unknown command 'HPTTL'",
		"EXEC": "*2\r\n*2\r\n+0\r\n*2\r\n+field\r\n+value\r\n:3600000",
	}
	source := fake(t, func(args [][]byte) string {
		if frame, changed := changes[string(args[0])]; changed {
			return frame
		} else if string(args[0]) == "SELECT" && string(args[1]) == "17" {
			return "-ERR DB index is out of range"
		}
		return frames[string(args[0])]
	})
	expiries = make(chan string, 100)
	target := fake(t, func(args [][]byte) string {
		if string(args[0]) == "EVAL" {
			expiries <- string(args[5])
		}
		return map[string]string{"INFO": "+limitd_version:1", "TIME": "*2\r\n+1086400\r\n+0", "SELECT": "+OK", "EVAL": "+done"}[string(args[0])]
	})
	var out strings.Builder
	err = Run(Config{Source: source, Target: target, DB: AllDatabases, Match: "*", Out: &out, Progress: &out})
	return expiries, out.String(), err
}

func TestDifferingClocksAndDatabases(t *testing.T) {
	expiries, output, err := importFromFake(t, nil)
	for _, part := range []string{"clocks differ by 2", "16 of 17 keys copied", `"k" in database 16: limitd has only`} {
		if err == nil || !strings.Contains(output, part) {
			t.Fatalf("want an error and %q, got %v and:\n%s", part, err, output)
		}
	}
	const want = (1086400 + 3600) * 1000
	if got, _ := strconv.Atoi(<-expiries); got > want || got < want-60_000 {
		t.Errorf("the key expires at %d, want an hour after limitd's time, %d", got, want)
	}
}

func TestASourceThatFailsMidway(t *testing.T) {
	for _, changes := range []map[string]string{
		{"EXEC": ""}, {"EXEC": "*0"}, {"EXEC": "*2\r\n:1\r\n:1"}, {"HPTTL": ""}, {"SCAN": ":1"}, {"TYPE": "-LOADING"}, {"TIME": "+OK"},
	} {
		expiries, _, err := importFromFake(t, changes)
		if err == nil || !strings.HasPrefix(err.Error(), "the source at ") || len(expiries) > 0 {
			t.Errorf("%q: error %v, %d keys written", changes, err, len(expiries))
		}
	}
}
