// Package replication keeps a copy of one node's store on another.
//
// A Sender calls a Receiver with frames, which are applied in order: first a copy of each shard, made while calls go on, and
// then the change feed's batches. A frame's answer acknowledges it. Node puts the two to work between a primary and its replicas,
// and package cluster between the owner of a shard and its replica.
package replication

import (
	"encoding/binary"
	"time"

	"limitd/engine"
	"limitd/engine/limiter"
	"limitd/replication/rpc"
)

const (
	// batchInterval is the pace of change batches, and so about the least lag.
	batchInterval = 20 * time.Millisecond
	// heartbeatInterval is the longest that a sender is silent, and silenceTimeout how long either side waits for the other.
	heartbeatInterval = 200 * time.Millisecond
	silenceTimeout    = 5 * time.Second
	copyPartSize      = 512 << 10
	// maxKeptFrame is the largest buffer that stays for the next frame.
	maxKeptFrame = 4 << 20
	// maxUnacknowledged is about how many frames may be on their way. Beyond that, changes wait in the sender's store, where each
	// key takes room once.
	maxUnacknowledged = 8
)

// The methods of a stream.
const (
	// methodOpen names the stream, so that the receiver can refuse it.
	methodOpen rpc.Method = iota + 1
	// methodFrame is a frameHeader, and then feed.Changes. Its answer is a uvarint: the part of the receiver's memory cap that
	// is in use, in units of 1/wholeCap.
	methodFrame
)

// frameHeader is big-endian.
type frameHeader struct {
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
