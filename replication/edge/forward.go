package edge

import (
	"limitd/replication/backend"
	"limitd/replication/remote"
)

// Forward has the upstream run commands in order. It returns once the first is done. Those that are left have not run: the
// caller releases the others, and calls again.
func (e *Edge) Forward(commands []backend.Command) {
	s := e.session.Load()
	if s == nil {
		for i := range commands {
			commands[i].Err = ErrDown
		}
		return
	}
	batch, reused := s.spareBatches.Get().(*remote.Batch)
	if !reused {
		batch = new(remote.Batch)
	}
	batch.Commands = batch.Commands[:0]
	for i := range commands {
		batch.Commands = append(batch.Commands, &commands[i])
	}
	call := batch.Start(s.commands, methodForward)
	batch.Finish(call, s.await(call), ErrDown, ErrUncertain)
	if !commands[0].Done() {
		commands[0].Err = ErrDown
	}
	s.spareBatches.Put(batch)
}
