package respserver

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"limitd/commands"
)

// block returns clients that wait for a replica that never comes, each with further commands that the server has not read.
func (s testServer) block(count int) (clients []*testClient) {
	for range count {
		clients = append(clients, s.dial().send(frame("SET", "k", strings.Repeat("x", commands.ReplyChunk))).expect("OK"))
	}
	for _, c := range clients {
		// The first reply is so long that it is sent before the next command runs.
		c.send("GET k\r\nWAIT 1 0\r\n").expect(`"xxx`).send(strings.Repeat("WAIT 1 0\r\n", 1000))
	}
	return clients
}

func TestABlockedCommandEndsWhenItsClientGoes(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		s.host.Clients.Max.Store(10)
		for _, c := range s.block(10) {
			must(t, c.Close())
		}
		until(t, "their places were free", func() bool { return s.host.Clients.Open.Load() == 0 })
		s.dial().send("PING\r\n").expect("PONG")
	})
}

func TestABlockedCommandEndsWhenItsClientIsKilled(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		s.block(1)
		s.dial().send("CLIENT KILL ID 1\r\n").expect("1")
		until(t, "its place was free", func() bool { return s.host.Clients.Open.Load() == 1 })
	})
}

func TestABlockedCommandIsAnsweredAtAStop(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		c := s.block(1)[0]
		s.Shutdown(t.Context())
		c.expect("0")
	})
}

func TestAClientThatStaysBlocksForItsWholeTimeout(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		const timeout = hangUpCheck * 3 / 2
		start := time.Now()
		c := s.dial().send(fmt.Sprintf("WAIT 1 %d\r\n", timeout.Milliseconds())).expect("0")
		if took := time.Since(start); took < timeout {
			t.Errorf("it ended after %s", took)
		}
		c.send("PING\r\n").expect("PONG")
	})
}
