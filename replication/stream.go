// Package replication streams a store's change feed to another node: first a copy, then each round.
package replication

import (
	"encoding/binary"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
)

const (
	// roundInterval is the pace of rounds, and so about the least lag.
	roundInterval = 20 * time.Millisecond
	// heartbeatInterval is the longest that a sender is silent, and silenceTimeout how long either side waits for the other.
	heartbeatInterval = 200 * time.Millisecond
	silenceTimeout    = 5 * time.Second
	copyPartSize      = 512 << 10
	// maxUnacknowledged is how many frames may be on their way. Beyond that, changes wait in the sender's store, where each
	// key takes room once.
	maxUnacknowledged = 8
)

// frameHeader starts each message of a sender, and engine.Changes follow it. The receiver answers each with its Number,
// and then, if it was asked to, with the millionths of its memory cap that are in use. Integers are big-endian.
type frameHeader struct {
	Number uint64
	// Mono is the sender's monotonic time.
	Mono limiter.Micros
	// Version is that of the Order that the sender follows.
	Version uint64
	// Shards are those that the stream carries, and Copying those among them that are being copied. A copy begins before the
	// changes for the shards in Begin, and ends after them for those in End.
	Shards, Copying, Begin, End engine.ShardSet
}

const wholeCap = 1e6

var frameHeaderSize = binary.Size(frameHeader{})

// Order is what a stream is to carry.
type Order struct {
	Version uint64
	// Tokens has a number for each shard that is wanted, and 0 for the others. A new number asks for a new copy.
	Tokens Tokens
}

// Tokens has a number for each shard.
type Tokens [engine.ShardCount]uint64

// Shards returns those whose number is not 0.
func (t *Tokens) Shards() (shards engine.ShardSet) {
	for i, token := range t {
		if token != 0 {
			shards |= 1 << i
		}
	}
	return shards
}
