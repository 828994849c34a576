//go:build linux

package main

import "testing"

func TestRepliesAreCheckedHoweverTheyArrive(t *testing.T) {
	const replies = ":-5\r\n*3\r\n$4\r\n-a\r\n\r\n$-1\r\n%1\r\n+k\r\n*0\r\n"
	twoCalls := (&workload{call: "A ; B", replies: []string{"+", ":"}}).compile()
	var s scan
	for arrived := range len(replies) {
		if size, _, err := twoCalls.check([]byte(replies[:arrived]), &s); size != 0 || err != nil {
			t.Fatalf("after %d bytes: got %d, %v", arrived, size, err)
		}
	}
	if size, kind, err := twoCalls.check([]byte(replies+":1\r\n"), &s); size != len(replies) || kind != 1 || err != nil {
		t.Errorf("got %d, %d, %v", size, kind, err)
	}
	for _, wrong := range []string{"$1\r\na\r\n:1\r\n", ":1\r\n*1\r\n-ERR no\r\n"} {
		if _, _, err := twoCalls.check([]byte(wrong), new(scan)); err == nil {
			t.Errorf("%q passed", wrong)
		}
	}
}
