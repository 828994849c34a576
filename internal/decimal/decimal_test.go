package decimal

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestAgreesWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		text := strconv.FormatFloat(random.Float64()*math.Pow10(random.IntN(24)-5), 'f', random.IntN(18), 64)
		text = text[:min(len(text), 19)]
		want, err := strconv.ParseFloat(text, 64)
		if got, ok := Parse(text); err != nil || !ok || got != want {
			t.Fatalf("Parse(%q) = %v, %v; want %v, %v", text, got, ok, want, err)
		}
		checkAppends(t, want)
		whole := int64(random.Uint64()) >> random.IntN(64)
		if got := string(AppendInt(nil, whole)); got != strconv.FormatInt(whole, 10) {
			t.Fatalf("AppendInt(%d) gives %s", whole, got)
		}
	}
	for exponent := range 54 {
		for eighths := range 9 {
			checkAppends(t, math.Ldexp(1, exponent)+float64(eighths)/8)
		}
	}
	for power := -6; power < 17; power++ {
		for _, factor := range []float64{1, 0.99999999999999, 0.999999999999995, 1.00000000000005} {
			checkAppends(t, factor*math.Pow10(power))
		}
	}
}

// checkAppends checks n, its neighbours and its negative.
func checkAppends(t *testing.T, n float64) {
	for _, n := range []float64{n, -n, math.Nextafter(n, 2*n), math.Nextafter(n, 0)} {
		if got, want := string(AppendShortest(nil, n)), strconv.FormatFloat(n, 'f', -1, 64); got != want {
			t.Fatalf("AppendShortest gives %s, want %s", got, want)
		}
		if got, want := string(Append14(nil, n)), strconv.FormatFloat(n, 'g', 14, 64); got != want {
			t.Fatalf("Append14(%v) gives %s, want %s", n, got, want)
		}
	}
}

func TestParseRoundsTiesToEven(t *testing.T) {
	for text, want := range map[string]float64{
		"9007199254740993.0": 1 << 53, "9007199254740995.0": 1<<53 + 4, "9007199254740993.01": 1<<53 + 2,
	} {
		if got, _ := Parse(text); got != want {
			t.Errorf("Parse(%q) = %f, want %f", text, got, want)
		}
	}
}

func TestParseLeavesOtherFormsAlone(t *testing.T) {
	for _, text := range []string{"", ".", ".5", "-1", "1e3", "1.2.3", " 1", "12345678901234567890"} {
		if n, ok := Parse(text); ok {
			t.Errorf("Parse(%q) = %v", text, n)
		}
	}
}
