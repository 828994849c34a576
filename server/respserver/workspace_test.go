package respserver

import (
	"testing"

	"limitd/commands"
	"limitd/engine/budget"
)

func TestASingleServerCountsWorkspacesOnceConnectionsAreMany(t *testing.T) {
	s := startServer(t, commands.Config{}, func(*Server) {})
	for connections, counted := range map[int32]bool{1: false, 10_000: true} {
		s.count.Store(connections)
		memory := s.reserveWorkspace()
		if held := s.budget.Held(budget.Work); held > 0 != counted {
			t.Errorf("with %d connections, a workspace holds %d bytes", connections, held)
		}
		memory.Release()
	}
}
