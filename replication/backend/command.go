package backend

import (
	"errors"
	"fmt"

	"limitd/engine/budget"
)

var (
	// ErrNoRoomForCommand is the error of a command that has not run.
	ErrNoRoomForCommand = fmt.Errorf("%w to pass on so large a command", budget.ErrSpent)
	// ErrNoRoomForReply is the error of a command that only reads.
	ErrNoRoomForReply = fmt.Errorf("%w for so large a reply", budget.ErrSpent)
	// ErrReplyLost takes its place for a command that may have changed something.
	ErrReplyLost = errors.New("the command has run on another node, but this one has no memory to spare for so large a reply")
)

// Command is a command or a transaction that another node is to run.
type Command struct {
	// Shard is that of its first key, or 0.
	Shard     int
	Request   []byte
	OnlyReads bool
	Effects   Effects
	// One of these is set once it is done.
	Reply []byte
	Err   error
	// Answer is the memory that replies lie in. It is set for the last of the commands that share it.
	Answer interface{ Release() }
}

// Effects is what a command makes untrue of the things that a node may remember about another's data.
type Effects struct {
	// Deleted has keys of the database DB.
	DB      int
	Deleted [][]byte
	// Flushed has a bit for each database that is emptied.
	Flushed uint16
	// Settings says that policies or modes may change.
	Settings bool
}

// Done says whether the command has a reply or an error.
func (c *Command) Done() bool { return c.Reply != nil || c.Err != nil }

// LoseReply is for a command whose reply there was no memory for.
func (c *Command) LoseReply() {
	c.Err = ErrReplyLost
	if c.OnlyReads {
		c.Err = ErrNoRoomForReply
	}
}

// Release ends the use of the reply. Commands must be released in their order.
func (c *Command) Release() {
	if c.Answer != nil {
		c.Answer.Release()
	}
	*c = Command{}
}
