package commands_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"limitd/commands"
	"limitd/commands/commandstest"
	"limitd/engine"
	"limitd/internal/resp"
	"limitd/server/node"
)

// BenchmarkCalls times all that the server does for a call but its system calls. It is for
// profiling; the targets are in bench/.
func BenchmarkCalls(b *testing.B) {
	for _, c := range []struct {
		command string
		keys    int
	}{
		{"PING", 1}, {"THROTTLE KEY 1000 0.001", 1}, {"THROTTLE KEY 1000 0.001", 1_000_000}, {"SLIDE KEY 100 1000", 100_000},
		{"ACQUIRE KEY 10 1000 ID a", 1_000_000}, {"INCREX KEY UBOUND 1000 EX 1000 ENX", 1_000_000}, {"EVALSHA bucket 1 KEY 1000 0.001", 1_000_000},
	} {
		b.Run(fmt.Sprint(strings.Fields(c.command)[0], c.keys), func(b *testing.B) {
			store := engine.New(engine.Config{Clock: engine.SystemClock(), MaxMemory: 1 << 30})
			defer store.Close()
			session, err := commandstest.NewHost(&node.Node{Store: store}, commands.Config{}).Open(commands.Peer{})
			if err != nil {
				b.Fatal(err)
			}
			source, err := os.ReadFile("../bench/scripts/bucket.lua")
			if err != nil {
				b.Fatal(err)
			}
			bucket, err := session.Host.Scripts.Load(source)
			if err != nil {
				b.Fatal(err)
			}
			command := strings.Replace(c.command, "bucket", bucket.SHA(), 1)
			var frames resp.Writer
			for range 1_000_000 {
				key := fmt.Sprintf("user:%011d", rand.IntN(c.keys))
				frames.Strings(strings.Fields(strings.ReplaceAll(command, "KEY", key))...)
			}
			var batch commands.Batch
			p := resp.Pipeline{Framer: new(resp.Framer), Limits: &resp.Authenticated}
			next := func() {
				if len(p.Input) == 0 {
					p.Input = frames.Buf
				}
				args, _ := p.Next()
				batch.Add(args)
				if batch.Len() == 16 {
					session.Run(&batch)
					p, batch.Out.Buf = resp.Pipeline{Framer: p.Framer, Limits: p.Limits, Input: p.Input, Args: p.Args[:0]}, batch.Out.Buf[:0]
				}
			}
			for range 1_000_000 {
				next()
			}
			for b.Loop() {
				next()
			}
		})
	}
}
