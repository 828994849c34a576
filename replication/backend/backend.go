// Package backend is what the protocols and the commands know of the kind of node that they run on.
//
// A single server, a cluster's node and an edge each implement Backend, and the program picks one at its start. So a
// command is written once. It says what it needs, and the backend says where that runs.
//
// There are three ways through a backend. A limit call goes to its Decider, a command on data to its Router, and a change to
// the settings to Change. A shard is a run of 256 slots. It has one lock, and in a cluster one owner.
package backend

import (
	"context"
	"net"

	"limitd/engine"
	"limitd/engine/decide"
)

// Backend is safe for concurrent use. A caller that holds a shard must not decide, forward, start or stop.
type Backend interface {
	Decider
	Router

	// Start makes the node take up its role, once its data is loaded. It calls ready when clients may come,
	// which may be after it has returned.
	Start(host Host, ready func()) error
	// Failed is closed if the node cannot go on. Stop then says why.
	Failed() <-chan struct{}
	// Stop hands over what the node holds. It calls drain, which ends the clients' connections, at the right point of that.
	Stop(drain func()) error
	// Ready says whether limits can be decided.
	Ready() bool

	// Change makes changes to the settings, in order and on every node that shares them, and returns their outcomes.
	Change(changes []Change) ([]Outcome, error)
	// Publish passes a message on to the other nodes, without waiting.
	Publish(channel, text []byte)

	// Check returns the reason why this node does not offer a feature just now, or nil if it does.
	Check(Feature) error
	// These return the node's further roles, or an error that reads "not allowed ..." if it lacks one.
	Replication() (Replication, error)
	Membership() (Membership, error)
	EdgeServer() (EdgeServer, error)

	Role() Role
	Status() Status
}

// Decider decides limit calls wherever their keys are. A denial is a decision. An error means that nothing has
// changed, unless it wraps ErrUncertain.
type Decider interface {
	// TryDecide decides a request if that takes no other node. If it returns false, the request is to go to DecideAll.
	TryDecide(*decide.Request, *decide.Decision) (decided bool, err error)
	// DecideAll returns once all calls are decided, those on one shard in their order.
	DecideAll(calls []*Call)
}

// Call is a limit call that may have to wait for another node.
type Call struct {
	Request  *decide.Request
	Decision *decide.Decision
	// Tried says that TryDecide has declined it. A call that must not overtake an earlier one comes untried.
	Tried bool
	Err   error
}

// Decide decides one request.
func Decide(decider Decider, r *decide.Request, d *decide.Decision) error {
	if decided, err := decider.TryDecide(r, d); decided {
		return err
	}
	call := Call{Request: r, Decision: d, Tried: true}
	decider.DecideAll([]*Call{&call})
	return call.Err
}

// Replication is the role of a server that can be a primary or a replica.
type Replication interface {
	// Follow makes the node a replica of the primary at address, or a primary if that is empty.
	Follow(address string)
	// Wait counts the replicas that have every earlier change, once there are enough or ctx ends.
	Wait(ctx context.Context, enough int) int
	// ServeReplica streams to the replica on conn until either ends.
	ServeReplica(conn net.Conn)
}

// Membership is the role of a cluster's node.
type Membership interface {
	Members() Members
	// Forget has a member leave the cluster for good.
	Forget(id string) error
}

// EdgeServer is the role of an upstream.
type EdgeServer interface {
	// Serve answers the edge on conn, which is to prove a secret, until either ends. admin says that it is the admin's.
	Serve(conn net.Conn, secret string, admin bool)
}

// Host is what a backend needs from the commands.
type Host interface {
	// NewPeerExecutor returns what runs the commands that other nodes of a cluster forward to this one.
	NewPeerExecutor() Executor
	// SetLoading says whether commands on the data have to wait.
	SetLoading(bool)
	// Apply makes a change on this node alone, however full its memory is, so that all nodes get the same outcome.
	Apply(*Change) Outcome
	// Deliver hands a message that was published on another node to this one's subscribers.
	Deliver(channel, text []byte)
}

// Executor runs the Request of a Command, and appends the reply. It returns false, and does nothing, if the request is for a
// shard that this node does not serve. One goroutine at a time may use it.
type Executor func(request, reply []byte) (_ []byte, served bool)

// Feature is something that not every node offers.
type Feature uint8

// The features.
const (
	// Writes is changing keys or settings.
	Writes Feature = iota
	// Snapshots is SAVE and its kin, given a data directory.
	Snapshots
	// WhenFull is choosing what happens at the memory cap.
	WhenFull
	// SettingsInTransactions is changing a setting in one step with other commands.
	SettingsInTransactions
	// AnyKeys is a script that uses keys which it has not declared, or which are in different slots.
	AnyKeys
	// WholeKeyspace is that Keyspace covers all keys.
	WholeKeyspace
	// AllHere is that every command runs on this node, and so never waits for another.
	AllHere
)

// Router says where a command on data runs, and takes it there.
type Router interface {
	// Place says where work on those keys runs. It may have no keys.
	Place(keys []engine.Key, work Work, at engine.Instant) (Place, error)
	// Holds says whether work that was placed Here may still run on those shards. The answer lasts while they are locked.
	Holds(shards engine.ShardSet, at engine.Instant) bool
	// Keyspace returns the shards that DBSIZE, SCAN, KEYS and the flushes cover. The answer lasts while all shards are locked.
	Keyspace() (engine.ShardSet, error)
	// Forward has other nodes run commands, those on one shard in their order. It returns once the first is done. Others may
	// be left, so that large replies do not pile up: the caller releases those that are done, and calls again with the rest.
	Forward(commands []Command)
}

// Work is what holds the keys of a command or a transaction together.
type Work uint8

// The kinds of work.
const (
	// Atomic work has to run in one step.
	Atomic Work = iota
	// PerKey is a command such as DEL, which may run key by key.
	PerKey
	// OnlyLimits is a transaction of nothing but limit calls.
	OnlyLimits
)

// Place is where work runs.
type Place uint8

// The places.
const (
	// Here is this node.
	Here Place = iota
	// Owner is another node of the cluster, which has the same settings but has not seen this one's scripts.
	Owner
	// Upstream is the node that has all the data and the settings.
	Upstream
	// Apart says that the work's parts have to run one by one, each in its own place.
	Apart
)

// ShardsOf returns the shards of some keys.
func ShardsOf(keys []engine.Key) (shards engine.ShardSet) {
	for i := range keys {
		shards |= keys[i].Shards()
	}
	return shards
}
