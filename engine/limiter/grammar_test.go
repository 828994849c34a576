package limiter

import (
	"bytes"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// words splits a command at spaces. A ~ stands for a space within an argument.
func words(command string) [][]byte {
	args := bytes.Fields([]byte(command))
	for i := range args {
		args[i] = bytes.ReplaceAll(args[i], []byte("~"), []byte(" "))
	}
	return args
}

func mustLimit(t *testing.T, command string) Limit {
	t.Helper()
	var c Call
	if err := c.Parse(words(command)); err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return c.Terms[0].Limit
}

func TestCounts(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "0.0": 0, "0e99999999999": 0, "100": 100, "100.0": 100, "100.": 100, "007": 7, "1e6": 1e6, "1E+06": 1e6,
		"1.5e3": 1500, "1500e-2": 15, "1000000000000000": MaxCount, "1e15": MaxCount, "5.000000000000000000000000": 5,
	} {
		if got, err := ParseCount("n", []byte(text)); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]Micros{
		"60": Minute, "0.5": 500 * Millisecond, ".5": 500 * Millisecond, "0.001": Millisecond, "250ms": 250 * Millisecond,
		"90s": 90 * Second, "5m": 5 * Minute, "1h30m": 90 * Minute, "1.5H": 90 * Minute, "7d": Week, "2w": 2 * Week,
		"15min": 15 * Minute, "15MIN": 15 * Minute, "1~hour": Hour, "1 hour": Hour, "minute": Minute, "1e3": 1000 * Second,
		"1 hour 30 minutes": 90 * Minute, "3650d": maxPeriod, "0.30000000000000004": 300 * Millisecond, "day": Day,
	} {
		if got := mustLimit(t, "SLIDE k 1 "+text+" COST 2").Period; got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestRates(t *testing.T) {
	for text, want := range map[string]struct {
		rate   Rate
		period Micros
	}{
		"10": {Rate{10, 1}, Second}, "10.0": {Rate{10, 1}, Second}, "0.5": {Rate{1, 2}, Second},
		"1e15": {Rate{1e15, 1}, Second}, "0.123456789": {Rate{123456789, 1e9}, Second},
		"1.6666666666666667e-05": {Rate{1, 60000}, Second}, "0.3333333333333333": {Rate{1, 3}, Second},
		"33.333333333333336": {Rate{100, 3}, Second}, "1.1574074074074073e-05": {Rate{1, 86400}, Second},
		"100/s": {Rate{100, 1}, Second}, "100/m": {Rate{100, 1}, Minute}, "5/15m": {Rate{5, 1}, 15 * Minute},
		"1000/HOUR": {Rate{1000, 1}, Hour}, "100~per~minute": {Rate{100, 1}, Minute}, "100 PER minute": {Rate{100, 1}, Minute},
		"5 per 15 minutes": {Rate{5, 1}, 15 * Minute}, "5/15 minutes": {Rate{5, 1}, 15 * Minute}, "5 / 60": {Rate{5, 1}, Minute},
	} {
		if l := mustLimit(t, "THROTTLE k 1 "+text+" PEEK"); l.Rate != want.rate || l.Period != want.period {
			t.Errorf("%s: got %v per %d", text, l.Rate, l.Period)
		}
	}
}

func TestAnyPrintedFloatIsARate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := math.Pow(10, rapid.Float64Range(-9.4, 15).Draw(t, "exponent"))
		format := rapid.SampledFrom([]byte("efg")).Draw(t, "format")
		rate, _, err := parseRate(strconv.AppendFloat(nil, want, format, -1, 64))
		if got := float64(rate.Units) / float64(rate.Scale); err != nil || math.Abs(got-want) > 1e-12*want || rate.Scale > maxScale {
			t.Fatalf("%g reads as %v, %v", want, rate, err)
		}
	})
}

func TestErrorsNameTheirCause(t *testing.T) {
	for command, want := range map[string]string{
		"THROTTLE k ten 1":                        `invalid capacity "ten": not a number; use a whole number from 0 to 10^15, such as 100`,
		"THROTTLE k 1.5 1":                        `invalid capacity "1.5": it is not a whole number`,
		"THROTTLE k 1.00000000000000000001 1":     "not a whole number",
		"THROTTLE k 1000000000000001 1":           "above 10^15",
		"THROTTLE k 1e999999999999 1":             "above 10^15",
		"THROTTLE k -1 1":                         "negative",
		"THROTTLE k 1,000 1":                      "comma",
		"THROTTLE k 0x10 1":                       "not a number",
		"THROTTLE k 1 0,5":                        `invalid rate "0,5": a comma`,
		"THROTTLE k 1 0":                          "above 0",
		"THROTTLE k 1 0/s":                        "above 0",
		"THROTTLE k 1 -2":                         "negative",
		"THROTTLE k 1 nan":                        "not a rate",
		"THROTTLE k 1 inf":                        "not a rate",
		"THROTTLE k 1 1e16":                       "above 10^15",
		"THROTTLE k 1 1e-400":                     "100 years",
		"THROTTLE k 1e15 1":                       "100 years",
		"THROTTLE k 1 0.5/s":                      "in its count, it is not a whole number",
		"THROTTLE k 1 5/":                         "not a duration",
		"THROTTLE k 1 5/0s":                       "below 1ms",
		"THROTTLE k 1 100/M":                      "minute or month",
		"THROTTLE k 1 1 minute":                   `invalid rate "1 minute"`,
		"SLIDE k 1 1M":                            `invalid window "1M": a capital M could mean minute or month`,
		"SLIDE k 1 month":                         "30d",
		"SLIDE k 1 1y":                            "365d",
		"SLIDE k 1 0":                             "below 1ms",
		"SLIDE k 1 0.0004":                        "below 1ms",
		"SLIDE k 1 3651d":                         "above 3650d",
		"SLIDE k 1 999999999999999":               "above 3650d",
		"SLIDE k 1 1e300w":                        "above 3650d",
		"SLIDE k 1 1h30":                          "not a duration",
		"SLIDE k 1 5parsecs":                      "the units are",
		"SLIDE k 1 1 BUCKETS 0":                   "1 to 100",
		"SLIDE k 1 1 BUCKETS 101":                 "1 to 100",
		"SLIDE k 1 1 COST -1":                     "REFUND",
		"SLIDE k 1 1 COST":                        "COST needs a value",
		"SLIDE k 1 1 COST 1 COST 2":               "COST is given twice",
		"SLIDE k 1 1 COTS 1":                      `unknown option "COTS"`,
		"THROTTLE k 10 60 5":                      `unknown option "5"`,
		"SLIDE k 1 1 PEEK FORCE":                  "PEEK and FORCE exclude each other",
		"SLIDE k 1 1 CLEAR AND LEAK k 1 1 REFUND": "CLEAR and REFUND exclude each other",
		"SLIDE k 1 1 AND":                         "a limit is missing",
		"SLIDE k 1 1 AND GET k":                   `"GET" is not a limit`,
		"SLIDE k 1 1 AND LEAK k 1":                "LEAK needs key capacity rate, such as LEAK user:42 10 5/s",
		"THROTTLE k 1 1 BUCKETS 2":                "SLIDE only",
		"WINDOW k 1 1d TZ UTC":                    "TZ goes only with",
		"WINDOW k 1 day FROM 2027-01-01":          "FROM goes only with",
		"WINDOW k 1 month FROM 2027-02-30":        `invalid date "2027-02-30"`,
		"WINDOW k 1 2 months":                     "bare word month",
		"WINDOW k 1 day TZ Mars/Olympus":          "not an IANA time zone",
		"WINDOW k 1 day TZ Local":                 "not an IANA time zone",
		"WINDOW k 1 day TZ Europe//Paris":         "not an IANA time zone",
		"ACQUIRE k 1 10":                          "needs an ID",
		"ACQUIRE k 1 10 AND SLIDE k 1 1 ID a":     "needs an ID",
		"ACQUIRE k 1 10 ID a REFUND":              "takes no REFUND",

		"SLIDE k 1 1 ID " + strings.Repeat("i", MaxIDSize+1):         "1 to 128 bytes",
		"SLIDE " + strings.Repeat("k", MaxKeySize+1) + " 1 1":        "longer than 4 KiB",
		strings.Repeat("SLIDE k 1 1 AND ", MaxTerms) + "SLIDE k 1 1": "at most 16",
	} {
		var c Call
		if err := c.Parse(words(command)); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 300 {
			t.Errorf("%.60s: got %v, want %q", command, err, want)
		}
	}
}

func TestWhichLimitsShareAState(t *testing.T) {
	groups := [][]string{
		{"THROTTLE k 10 10", "THROTTLE k 5 0.5", "THROTTLE k 1 3/s", "THROTTLE k 1 3/1000ms"},
		{"THROTTLE k 10 600/m"}, {"LEAK k 10 10"}, {"SLIDE k 1 60", "SLIDE k 9 1m"}, {"SLIDE k 1 61"}, {"SLIDE k 1 61ms"},
		{"SLIDE k 1 60 BUCKETS 1"}, {"SLIDE k 1 60 BUCKETS 2"}, {"WINDOW k 1 60"},
		{"WINDOW k 1 day", "WINDOW k 1 24h", "WINDOW k 1 DAY TZ utc"},
		{"WINDOW k 1 day TZ Europe/Paris", "window k 1 day tz europe/paris"},
		{"WINDOW k 1 week", "WINDOW k 1 week FROM 2027-01-04"}, {"WINDOW k 1 7d"}, {"WINDOW k 1 30d"},
		{"WINDOW k 1 month", "WINDOW k 1 month FROM 2027-05-01"}, {"WINDOW k 1 month FROM 2027-05-02"},
		{"ACQUIRE k 1 10 ID a", "ACQUIRE k 2 20 ID b"},
	}
	for i, group := range groups {
		for _, command := range group {
			l := mustLimit(t, command)
			identity := l.AppendIdentity(nil, "api")
			parsed, policy, rest, err := ParseIdentity(append(identity, "body"...))
			if !bytes.Equal(parsed.AppendIdentity(nil, string(policy)), identity) || string(rest) != "body" || err != nil {
				t.Errorf("%s: the identity does not read back", command)
			}
			for j, other := range groups {
				o := mustLimit(t, other[0])
				if same := bytes.HasPrefix(o.AppendIdentity(nil, "api"), identity); same != (i == j) || same != l.SharesState(&o) {
					t.Errorf("%s and %s: same state is %v", command, other[0], same)
				}
			}
		}
	}
}

// Whatever the grammar accepts, the algorithms can run.
func FuzzGrammar(f *testing.F) {
	f.Add("THROTTLE k 10 1.6666666666666667e-05 COST 3 AND SLIDE k 1e3 1h30m BUCKETS 7")
	f.Add("WINDOW k 5 month TZ Europe/Paris FROM 2027-01-31 FORCE AND ACQUIRE k 2 1 hour ID a AND LEAK k 3 100 per minute")
	f.Fuzz(func(t *testing.T, command string) {
		var c Call
		if c.Parse(words(command)) != nil {
			return
		}
		for _, term := range c.Terms {
			if l, s := &term.Limit, newSubject(); term.Policy == nil && term.Cost > 0 && term.Cost <= l.Max {
				s.charge(t, l, term.Cost, "a")
				if got := s.assess(l, 0, ""); got.Used != term.Cost || got.Reset <= 0 {
					t.Fatalf("after a cost of %d: %+v", term.Cost, got)
				}
			}
		}
	})
}

func TestACanonicalCallReadsBack(t *testing.T) {
	var sent, got Call
	if err := sent.Parse(words("THROTTLE a 9 0.25 COST 3 AND LIMIT b api ID x AND WINDOW c 5 month TZ Asia/Tokyo FROM 2027-01-31 AND ACQUIRE d 1 9 ID y PEEK")); err != nil {
		t.Fatal(err)
	}
	sent.Terms[0].HasCost = false
	if err := got.ParseCanonical(sent.AppendCanonical(nil)); err != nil || got.Action != Peek || !reflect.DeepEqual(got.Terms, sent.Terms) {
		t.Fatalf("got %+v, %v", got.Terms, err)
	}
}

func TestAReleaseReadsBack(t *testing.T) {
	var sent, got Call
	sent.SetRelease([]byte("k"), []byte("job"))
	if err := got.ParseCanonical(sent.AppendCanonical(nil)); err != nil || got.Action != Release || !reflect.DeepEqual(got.Terms, sent.Terms) {
		t.Fatalf("got %+v, %v", got.Terms, err)
	}
	for _, text := range []string{"LIMIT k api ID job COST 0", "ACQUIRE k 1 1 ID job COST 0"} {
		if err := sent.Parse(words(text)); err != nil {
			t.Fatal(err)
		}
		sent.Action = Release
		if got.ParseCanonical(sent.AppendCanonical(nil)) == nil {
			t.Errorf("took %s as a release", text)
		}
	}
	if sent.Parse(words("ACQUIRE k 1 1 ID job RELEASE")) == nil {
		t.Error("RELEASE is an option")
	}
}
