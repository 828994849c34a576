package glob

import (
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"*", "", true}, {"**", "", false}, {"a*", "a", true}, {"*:*:c", "a:b:b:c", true}, {"a*b", "abc", false},
		{"?", "é", false}, {"??", "é", true}, {"[a-c]", "b", true}, {"[c-a]", "b", true}, {"[^a-c]", "b", false},
		{`[\]]`, "]", true}, {"[ab", "b", true}, {"[]", "a", false}, {`\*`, "*", true}, {`\*`, "a", false}, {`a\`, `a\`, true},
		{strings.Repeat("a*", 50) + "b", strings.Repeat("a", 100), false},
	} {
		if got := Match(c.pattern, c.text); got != c.want {
			t.Errorf("%q on %q: got %v", c.pattern, c.text, got)
		}
	}
}
