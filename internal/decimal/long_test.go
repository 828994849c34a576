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

func TestLongNumbersEqualBigFloats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			text := rapid.StringMatching(`(0|[0-9]{1,19}|9{1,19})(\.([0-9]{1,19}|9{1,19}|0{1,18}[1-9]|5|25|75))?`).Draw(t, "text")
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
