package remote

import (
	"errors"
	"fmt"

	"limitd/engine/budget"
	"limitd/replication/link"
)

// EnoughReplies is the size at which an answer takes no more commands' replies. So only its last can be large.
const EnoughReplies = link.Small / 2

var (
	// ErrNoRoomForCommand is the error of a command that has not run.
	ErrNoRoomForCommand = fmt.Errorf("%w to pass on so large a command", budget.ErrSpent)
	// ErrNoRoomForReply is the error of a command that only reads.
	ErrNoRoomForReply = fmt.Errorf("%w for so large a reply", budget.ErrSpent)
	// ErrReplyLost takes its place for a command that may have changed something.
	ErrReplyLost = errors.New("the command has run on another node, but this one has no memory to spare for so large a reply")
)

// Forwarded is a command that another node is to run.
type Forwarded struct {
	Shard     int
	Request   []byte
	OnlyReads bool
	// One of these is set once it is done.
	Reply []byte
	Err   error
	// Answer is set for the last of the commands whose replies lie in it.
	Answer *link.Message
}

// Done says whether the command has a reply or an error.
func (f *Forwarded) Done() bool { return f.Reply != nil || f.Err != nil }

// LoseReply is for a command whose reply there was no memory for.
func (f *Forwarded) LoseReply() {
	f.Err = ErrReplyLost
	if f.OnlyReads {
		f.Err = ErrNoRoomForReply
	}
}

// Release ends the use of the reply. Commands must be released in their order.
func (f *Forwarded) Release() {
	f.Answer.Release()
	*f = Forwarded{}
}
