package resp

import (
	"bufio"
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
)

// A reply that is too large for its budget is skipped exactly, so the next one can be read.
func FuzzReplies(f *testing.F) {
	f.Add([]byte("*3\r\n:1\r\n$2\r\nab\r\n%1\r\n+k\r\n_\r\n-ERR next\r\n"), uint8(100))
	f.Add([]byte(">2\r\n=7\r\ntxt:abc\r\n~-1\r\n$1073741823\r\n"), uint8(0))
	f.Fuzz(func(t *testing.T, input []byte, budget uint8) {
		whole, skipping := bufio.NewReaderSize(bytes.NewReader(input), 16), bufio.NewReader(bytes.NewReader(input))
		for {
			want, err := ReadReply(whole, new(1<<20))
			if err != nil {
				return
			}
			if got, err := ReadReply(skipping, new(int(budget))); !errors.Is(err, ErrReplyTooLarge) && (err != nil || !reflect.DeepEqual(got, want)) {
				t.Fatalf("got %s, %v; want %s", got, err, want)
			}
		}
	})
}

// A pipeline's short cut for commands that look alike finds just what the framer does.
func FuzzPipeline(f *testing.F) {
	f.Add([]byte("*2\r\n$3\r\nGET\r\n$1\r\na\r\n*2\r\n$3\r\nGET\r\n$1\r\nb\r\n*1\r\n$0\r\n\r\n*1\r\n$0\r\n\r\nPING\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		p := Pipeline{Framer: new(Framer), Limits: &Authenticated, Input: bytes.Clone(input)}
		for {
			want, size, wantErr := new(Framer).Next(input, &Authenticated, nil)
			input = input[size:]
			if size > 0 && len(want) == 0 && wantErr == nil {
				continue
			}
			got, err := p.Next()
			if (err == nil) != (wantErr == nil) || err == nil && !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
			}
			if got == nil {
				return
			}
		}
	})
}
