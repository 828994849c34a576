package resp

import (
	"bufio"
	"errors"
	"strings"
	"testing"
)

func TestAReplyPastTheBudgetIsSkipped(t *testing.T) {
	for _, large := range []string{
		"$2000\r\n" + strings.Repeat("x", 2000) + "\r\n",
		"*100\r\n" + strings.Repeat(":1\r\n", 100),
		"-" + strings.Repeat("x", 9000) + "\r\n",
	} {
		r, budget := bufio.NewReader(strings.NewReader(large+"%1\r\n$1\r\na\r\n*-1\r\n")), 1000
		if _, err := ReadReply(r, &budget); !errors.Is(err, ErrReplyTooLarge) || budget != 1000 {
			t.Errorf("%.9q: error %v, budget %d", large, err, budget)
		}
		if next, err := ReadReply(r, &budget); err != nil || next.String() != `%["a" *nil]` || budget >= 1000 {
			t.Errorf("after %.9q: %v, error %v, budget %d", large, next, err, budget)
		}
	}
}

func TestBrokenReplies(t *testing.T) {
	for text, cause := range map[string]string{
		"\r\n":                              "broken frame",
		"+OK\n":                             "broken frame",
		"HTTP/1.1 400 Bad Request\r\n":      "broken frame",
		"$-2\r\n":                           "broken frame",
		"$9223372036854775807\r\n":          "broken frame",
		"$1\r\nabc\r\n":                     "broken frame",
		"+" + strings.Repeat("x", 2<<20):    "broken frame",
		"*1000000000\r\n:1\r\n":             "EOF",
		"$1000000000\r\nx":                  "EOF",
		strings.Repeat("*1\r\n", 1_000_000): "nested",
	} {
		budget := 1 << 20
		if _, err := ReadReply(bufio.NewReader(strings.NewReader(text)), &budget); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.30q: got %v, want %s", text, err, cause)
		}
	}
}
