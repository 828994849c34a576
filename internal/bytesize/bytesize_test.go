package bytesize

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{"100": 100, "512mb": 512 << 20, "2GiB": 2 << 30, "1.5 GB": 3 << 29, "1g": 1e9, "64Mi": 64 << 20} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "mb", "-1", "1,5gb", "75%", "1mbb", "nan", "inf", "1e30"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%s: got %d", text, got)
		}
	}
}

func TestFormat(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0B", 1023: "1023B", 1536: "1.50K", 3 << 30: "3.00G"} {
		if got := Format(bytes); got != want {
			t.Errorf("%d: got %s", bytes, got)
		}
	}
}
