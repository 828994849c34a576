package resp

import (
	"math"
	"testing"
)

func TestAppendDoubleWritesAsRedisDoes(t *testing.T) {
	for n, want := range map[float64]string{
		-7: "-7", 0.1: "0.1", 1 << 62: "4611686018427387904", 1 << 63: "9223372036854776000", 1e19: "1e+19",
		1e-6: "0.000001", 1e-7: "1e-7", 0.0001234: "1.234e-4", 1234.1234567: "1234.1234567",
		1700000000.123456: "1700000000.123456", 1700000000.1234567: "1.7000000001234567e+9",
		-12345.1234567: "-1.23451234567e+4", 1e100: "1e+100", math.Inf(-1): "-inf",
	} {
		if got := string(AppendDouble([]byte("1.00000000"), n)); got != "1.00000000"+want {
			t.Errorf("%v gives %s, want %s after the prefix", n, got, want)
		}
	}
}
