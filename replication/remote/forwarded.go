package remote

// Forwarded commands travel in batches, from a cluster's node to the owner of their keys, and from an edge to its upstream.
//
// A request has each command's shard in a byte, and then its text as a field. The answer has each reply after its length in four
// bytes. An empty reply says that the command's shard is not served there. Commands past the answer's end have not run either.
//
// A large command travels alone, and an answer ends after a large reply. So large values do not pile up, and if a node has no
// memory for one, only its own command fails.

import (
	"encoding/binary"
	"errors"
	"sync"

	"limitd/engine"
	"limitd/engine/budget"
	"limitd/internal/wire"
	"limitd/replication/backend"
	"limitd/replication/rpc"
)

const (
	// enoughReplies is the size at which an answer ends. So all replies but its last are in the part that is never dropped.
	enoughReplies = rpc.Small / 2
	lengthSize    = 4
)

var errMalformedBatch = errors.New("a batch of commands or replies is malformed")

// Batch is commands for one node. Its zero value is empty.
type Batch struct {
	// Commands may have more than one message takes. Those that are left without a reply or an error have not run.
	Commands []*backend.Command
	request  []byte
}

// Start sends as many of the commands as fit in a small message, and at least one. The call must go to Finish.
func (b *Batch) Start(conn *rpc.Conn, method rpc.Method) *rpc.Call {
	b.request = b.request[:0]
	for i, c := range b.Commands {
		head := binary.AppendUvarint(append(b.request, byte(c.Shard)), uint64(len(c.Request)))
		if len(head)+len(c.Request) <= rpc.Small {
			b.request = append(head, c.Request...)
			continue
		}
		b.Commands = b.Commands[:max(i, 1)]
		if i == 0 {
			return conn.StartLarge(method, head, c.Request)
		}
		break
	}
	return conn.Start(method, b.request)
}

// Finish hands out the replies of a call that has ended with err, and releases it. If the commands are sure not to have run,
// their error wraps down, and otherwise uncertain.
func (b *Batch) Finish(call *rpc.Call, err, down, uncertain error) {
	if err == nil {
		err = b.handOut(call.Answer, call.Dropped, call)
	} else {
		call.Release()
	}
	if err == nil {
		return
	}
	if errors.Is(err, rpc.ErrNoRoom) {
		err = backend.ErrNoRoomForCommand
	} else {
		err = rpc.Classify(err, down, uncertain)
	}
	for _, c := range b.Commands {
		c.Reply, c.Err = nil, err
	}
}

// RunHere is Start and Finish for commands that have turned out to be this node's own.
func (b *Batch) RunHere(executors *Executors, memory *budget.Budget) {
	run := executors.begin(nil)
	for _, c := range b.Commands {
		run.execute(c.Shard, c.Request)
	}
	answer := run.end()
	reserved := new(budget.Reservation)
	memory.Force(budget.Work, reserved, rpc.Footprint(len(answer)))
	_ = b.handOut(answer, 0, reserved) // it is well formed
}

// handOut gives each command its reply, and the last that gets one the memory in which they lie.
func (b *Batch) handOut(answer []byte, dropped int, memory interface{ Release() }) error {
	var last *backend.Command
	replies := wire.NewReader(answer)
	for _, c := range b.Commands {
		if !replies.More() {
			break
		}
		length := replies.Take(lengthSize)
		if length == nil {
			break
		}
		size := uint64(binary.BigEndian.Uint32(length))
		if dropped > 0 && size == uint64(len(replies.Rest())+dropped) {
			c.LoseReply()
			break
		}
		if reply := replies.Take(size); len(reply) > 0 {
			c.Reply, last = reply, c
		}
	}
	if last == nil {
		memory.Release()
	} else {
		last.Answer = memory
	}
	if !replies.OK() || len(answer) == 0 {
		return errMalformedBatch
	}
	return nil
}

// Executors runs the commands that other nodes forward to this one. It is safe for concurrent use.
type Executors struct {
	New   func() backend.Executor
	spare sync.Pool
}

// Serve answers a Batch's request.
func (x *Executors) Serve(request, answer []byte) ([]byte, error) {
	run := x.begin(answer)
	for commands := wire.NewReader(request); commands.More(); {
		shard, command := commands.Byte(), commands.Field()
		if !commands.OK() {
			return answer, errMalformedBatch
		}
		run.execute(int(shard), command)
	}
	return run.end(), nil
}

// batchRun is the running of one batch.
type batchRun struct {
	executors *Executors
	executor  backend.Executor
	answer    []byte
	// refused has the shards of commands that were not served, which later ones must not overtake.
	refused engine.ShardSet
}

func (x *Executors) begin(answer []byte) batchRun {
	executor, reused := x.spare.Get().(backend.Executor)
	if !reused {
		executor = x.New()
	}
	return batchRun{executors: x, executor: executor, answer: answer}
}

func (r *batchRun) execute(shard int, command []byte) {
	start := len(r.answer)
	if start >= enoughReplies {
		return
	}
	r.answer = append(r.answer, make([]byte, lengthSize)...)
	if r.refused.Has(shard) {
		return
	}
	var served bool
	if r.answer, served = r.executor(command, r.answer); !served {
		r.refused |= 1 << shard
	}
	binary.BigEndian.PutUint32(r.answer[start:], uint32(len(r.answer)-start-lengthSize))
}

// end is not deferred, so that an executor is not used again after a panic.
func (r *batchRun) end() []byte {
	r.executors.spare.Put(r.executor)
	return r.answer
}
