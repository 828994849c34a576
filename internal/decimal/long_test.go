package decimal

import (
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func long(mantissa uint64, exponent int) *big.Float {
	n := new(big.Float).SetUint64(mantissa)
	return n.SetMantExp(n, exponent)
}

const longPattern = `(0|[0-9]{1,19}|9{1,19})(\.([0-9]{1,19}|9{1,19}|0{1,18}[1-9]|5|25|75))?`

func TestLongNumbersEqualBigFloats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			text := rapid.StringMatching(longPattern).Draw(t, "text")
			exact, _ := new(big.Rat).SetString(text)
			want := new(big.Float).SetPrec(64).SetRat(exact)
			if mantissa, exponent, ok := ParseLong(text); !ok || long(mantissa, exponent).Cmp(want) != 0 {
				t.Fatalf("read %d × 2^%d, %v; want %s", mantissa, exponent, ok, want.Text('p', 0))
			}

			mantissa, exponent := rapid.Uint64().Draw(t, "mantissa"), rapid.IntRange(-128, -1).Draw(t, "exponent")
			text = strings.TrimSuffix(strings.TrimRight(long(mantissa, exponent).Text('f', longPlaces), "0"), ".")
			if got := string(AppendLong(nil, mantissa, exponent)); got != text {
				t.Fatalf("wrote %s; want %s", got, text)
			}
		}
	})
	for _, text := range []string{"", ".", "1.", ".5", "+1", "1.-5", "1e3", "1_0", "1.2.3", "12345678901234567890"} {
		if _, _, ok := ParseLong(text); ok {
			t.Errorf("read %q", text)
		}
	}
}

func TestSumsEqualThoseOfBigFloats(t *testing.T) {
	numbers := rapid.StringMatching(`-?` + longPattern)
	read := func(text string) *big.Float {
		exact, _ := new(big.Rat).SetString(text)
		return new(big.Float).SetPrec(64).SetRat(exact)
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			a := numbers.Draw(t, "a")
			for _, b := range []string{numbers.Draw(t, "b"), "-" + strings.TrimPrefix(a, "-"), "-" + strings.TrimPrefix(a[:len(a)-1], "-") + "1"} {
				want := strings.TrimSuffix(strings.TrimRight(read(a).Add(read(a), read(b)).Text('f', longPlaces), "0"), ".")
				if got, ok := AppendSum(nil, a, b); ok && (string(got) != want || want == "-0") {
					t.Fatalf("%s + %s gives %s; want %s", a, b, got, want)
				}
			}
		}
	})
	for want, c := range map[string][2]string{"0.3": {"0.1", "0.2"}, "-1.5": {"1", "-2.5"}, "0": {"-0", "-0"}, "7": {"0", "7"}} {
		if got, ok := AppendSum(nil, c[0], c[1]); !ok || string(got) != want {
			t.Errorf("%q gives %q, %v; want %s", c, got, ok, want)
		}
	}
}
