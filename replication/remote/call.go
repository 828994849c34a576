// Package remote carries limit calls to the node that decides them, and the answers back. Cluster nodes and edges use the same form.
//
// A message is calls, one after another, and its answer has an Answer for each, in the same order. A call is
//
//	byte     the database
//	byte     whether it wants a quota, and a receipt
//	uvarint  a bit for each term that gives its cost
//	4 bytes  the length of the canonical call, which follows
//	byte     the kind of its operation, whose arguments follow
//
// A client's call has no operation. Those that nodes make on their own behalf have one: Part, Cancel, Grant or Report. The
// sender uses AppendRequest and ReadAnswer, and the node that decides uses Serve.
//
// Commands other than limit calls travel as text, in batches of their own (forwarded.go).
package remote

import (
	"bytes"
	"encoding/binary"
	"errors"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/engine/limiter"
	"limitd/internal/wire"
)

// What a call can want beside the decision.
const (
	wantsQuota = 1 << iota
	wantsReceipt
)

// Operation is a decide.Operation that can be sent to another node.
type Operation interface {
	decide.Operation
	kind() byte
	// These take the codec by value, since a pointer that is passed through an interface moves its target to the heap.
	arguments(codec) codec
	results(codec) codec
	// fits says whether the operation can be run on a request. Both have come from another node.
	fits(*decide.Request) bool
}

// The kinds of operation.
const (
	noOperation byte = iota
	partKind
	cancelKind
	grantKind
	reportKind
)

var errMalformedCall = errors.New("a call from another node is malformed")

// AppendRequest appends a request to a message. Its answer has a receipt if the request or withReceipt asks for one.
func AppendRequest(message []byte, r *decide.Request, withReceipt bool) []byte {
	var wants byte
	if r.Quota != nil {
		wants |= wantsQuota
	}
	if r.Receipt != nil || withReceipt {
		wants |= wantsReceipt
	}
	op, _ := r.Operation.(Operation)
	return appendOperation(appendCall(message, r.DB, wants, &r.Call), op)
}

// AppendOperation appends an operation on one term to a message.
func AppendOperation(message []byte, db int, action limiter.Action, term limiter.Term, op Operation) []byte {
	call := limiter.Call{Terms: []limiter.Term{term}, Action: action}
	return appendOperation(appendCall(message, db, wantsReceipt, &call), op)
}

// WithOperation returns a copy of the first call of a message, with op as its operation.
func WithOperation(message []byte, op Operation) []byte {
	in := wire.NewReader(message)
	readCall(&in)
	return appendOperation(bytes.Clone(message[:len(message)-len(in.Rest())]), op)
}

func appendCall(message []byte, db int, wants byte, call *limiter.Call) []byte {
	var costs uint64
	for i := range call.Terms {
		if call.Terms[i].HasCost {
			costs |= 1 << i
		}
	}
	message = append(message, byte(db), wants)
	message = binary.AppendUvarint(message, costs)
	lengthAt := len(message)
	message = call.AppendCanonical(append(message, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(message[lengthAt:], uint32(len(message)-lengthAt-4))
	return message
}

func readCall(in *wire.Reader) (db int, wants byte, costs uint64, canonical []byte) {
	db = int(in.Byte())
	wants = in.Byte()
	costs = in.Uvarint()
	if length := in.Take(4); in.OK() {
		canonical = in.Take(uint64(binary.LittleEndian.Uint32(length)))
	}
	return db, wants, costs, canonical
}

func appendOperation(message []byte, op Operation) []byte {
	if op == nil {
		return append(message, noOperation)
	}
	return op.arguments(codec{bytes: append(message, op.kind())}).bytes
}

// incoming is a call that has come from another node. It points into the message.
type incoming struct {
	request  decide.Request
	decision decide.Decision
	quota    decide.Quota
	receipt  decide.Receipt
	op       Operation
	// grant and results are memory for the most frequent operation, and for any one's results.
	grant   Grant
	results []byte
}

func (call *incoming) read(in *wire.Reader) error {
	r := &call.request
	db, wants, costs, canonical := readCall(in)
	call.readOperation(in)
	if !in.OK() || db >= engine.Databases {
		return errMalformedCall
	}
	if err := r.ParseCanonical(canonical); err != nil {
		return err
	}
	if call.op != nil && !call.op.fits(r) {
		return errMalformedCall
	}
	for i := range r.Terms {
		r.Terms[i].HasCost = costs>>i&1 != 0
	}
	first := engine.NewKey(r.Terms[0].Key)
	r.LocateKeys(&first)
	r.DB = db
	r.Operation = call.op
	r.Quota = nil
	if wants&wantsQuota != 0 {
		r.Quota = &call.quota
	}
	r.Receipt = nil
	if wants&wantsReceipt != 0 {
		r.Receipt = &call.receipt
	}
	call.decision = decide.Decision{}
	call.quota = decide.Quota{}
	call.receipt = call.receipt[:0]
	return nil
}

func (call *incoming) readOperation(in *wire.Reader) {
	switch kind := in.Byte(); kind {
	case partKind:
		call.op = new(Part)
	case cancelKind:
		call.op = new(Cancel)
	case grantKind:
		call.grant = Grant{}
		call.op = &call.grant
	case reportKind:
		call.op = new(Report)
	default:
		in.Require(kind == noOperation)
		call.op = nil
		return
	}
	*in = call.op.arguments(codec{reads: true, from: *in}).from
}
