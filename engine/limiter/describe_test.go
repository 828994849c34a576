package limiter

import (
	"bytes"
	"testing"
)

func TestALimitsTextMeansTheSameLimit(t *testing.T) {
	read := func(text string) Limit {
		terms, err := ParseLimits(bytes.Fields([]byte(text)))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return terms[0].Limit
	}
	for _, c := range []struct {
		written, text string
		span          Micros
	}{
		{"throttle 20 10", "THROTTLE 20 10/1s", 2 * Second},
		{"THROTTLE 5 100 per minute", "THROTTLE 5 100/1m", 3 * Second},
		{"THROTTLE 1e15 1e15/3650d", "THROTTLE 1000000000000000 1000000000000000/3650d", 3650 * Day},
		{"LEAK 2 0.3333333333333333", "LEAK 2 0.3333333333333333", 6 * Second},
		{"SLIDE 100 90", "SLIDE 100 90s", 90 * Second},
		{"SLIDE 100 0.0015", "SLIDE 100 0.001500s", 1500},
		{"SLIDE 100 3600 BUCKETS 6", "SLIDE 100 1h BUCKETS 6", Hour},
		{"WINDOW 9 0.25", "WINDOW 9 250ms", 250 * Millisecond},
		{"WINDOW 9 month", "WINDOW 9 month", 30 * Day},
		{"WINDOW 9 day TZ Europe/Paris", "WINDOW 9 day TZ Europe/Paris", Day},
		{"WINDOW 9 week FROM 2027-01-31", "WINDOW 9 week FROM 2024-01-07", Week},
		{"WINDOW 9 month FROM 2027-03-31", "WINDOW 9 month FROM 2024-01-31", 30 * Day},
		{"WINDOW 9 year FROM 2028-02-29", "WINDOW 9 year FROM 2024-02-29", 365 * Day},
		{"ACQUIRE 3 30", "ACQUIRE 3 30s", 0},
	} {
		if l := read(c.written); l.Text() != c.text || read(c.text) != l || l.Span() != c.span {
			t.Errorf("%s: got %s with a span of %d", c.written, l.Text(), l.Span())
		}
	}
}

// Identities are stored, so these bytes must never change.
func TestIdentitiesKeepTheirBytes(t *testing.T) {
	for i, want := range []string{"\x08", "\x09", "\x0a", "\x0b\x04", "\x0c", "\x05"} {
		if got := newHistory(t, oneOfEach[i]).limit.AppendIdentity(nil, ""); string(got) != want {
			t.Errorf("%s has the identity %q, want %q", oneOfEach[i], got, want)
		}
	}
}

func TestEachAlgorithmHasANumberAndAnExample(t *testing.T) {
	for number := range Algorithm(NumAlgorithms) {
		if number.operations() == nil {
			t.Fatalf("no algorithm has the number %d", number)
		}
		c := number.traits().command
		l := newHistory(t, c.name+" "+c.example).limit
		if again := newHistory(t, l.Text()).limit; again != l || !l.isValid() {
			t.Errorf("%s %s reads back as %s", c.name, c.example, again.Text())
		}
	}
}
