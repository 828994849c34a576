// Package resptest reads replies for tests.
package resptest

import (
	"bufio"
	"math"

	"limitd/internal/resp"
)

// Reply is a reply of any type.
type Reply = resp.Reply

// Read reads one reply, however large.
func Read(r *bufio.Reader) (Reply, error) {
	budget := math.MaxInt
	return resp.ReadReply(r, &budget)
}
