package policy

import (
	"strings"
	"testing"

	"limitd/engine/table"
)

// A file is refused by its name, or gives each of its policies limits. The fixture checks that no memory stays charged.
func FuzzFile(f *testing.F) {
	f.Add(sample)
	f.Add("policies:\n  a: &a {limits: [SLIDE 1 1], overrides: {k: [USE b]}}\n  b: *a\n  c: {<<: *a, mode: shadow}\n")
	f.Add("\xff\xfep\x00o\x00l\x00i\x00c\x00i\x00e\x00s\x00:\x00")
	f.Fuzz(func(t *testing.T, text string) {
		r := newFixture(t).Registry
		if err := r.InstallText("some.yaml", []byte(text)); err != nil && !strings.Contains(err.Error(), "some.yaml") {
			t.Fatal(err)
		}
		for name := range *r.policies.Load() {
			if _, limits, err := r.Resolve([]byte(name), table.Hash([]byte("k")), []byte("k")); err != nil || len(limits) == 0 {
				t.Fatalf("%s has the limits %v: %v", name, limits, err)
			}
		}
	})
}
