package respserver

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"limitd/commands"
	"limitd/engine/budget"
)

func TestStreamsOfLargeCommandsCutAnywhere(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		c, random := s.dial(), rand.New(rand.NewPCG(1, 2))
		for range 20 {
			var stream strings.Builder
			var replies []string
			for i := range 20 {
				text := strings.Repeat(strconv.Itoa(i%10), 1+random.IntN([]int{10, 30_000, 30_000, 300_000}[random.IntN(4)]))
				stream.WriteString(frame("ECHO", text))
				replies = append(replies, `"`+text+`"`)
			}
			for rest := stream.String(); rest != ""; {
				cut := min(len(rest), 1+random.IntN(200_000))
				c.send(rest[:cut])
				rest = rest[cut:]
			}
			c.expect(replies...)
		}
		until(t, "the buffer was dropped", func() bool { return s.budget.Held(budget.Input) == 0 })
	})
}

func TestAWideReadCostsOnlyWhileItLasts(t *testing.T) {
	eachTransport(t, commands.Config{}, func(t *testing.T, s testServer) {
		large, held := frame("EXISTS", strings.Repeat("x", 1_000_000)), func() int64 { return s.budget.Held(budget.Input) }
		// Later, a read that finds nothing may hold a buffer for a moment.
		others := s.budget.Room(budget.Input) - bulkReserve
		c := s.dial().send(large).expect("0").send(large[:5000])
		until(t, "a small part cost little", func() bool { return held() > 0 && held() <= smallPartial })
		c.send(large[5000:]).expect("0").send(large[:100_000])
		until(t, "a large part cost just its buffer", func() bool { return held() == 1<<20 })
		c.send(large[100_000:]).expect("0")
		until(t, "the buffer was dropped", func() bool { return held() == 0 })

		s.budget.Add(budget.Input, int(others))
		defer s.budget.Add(budget.Input, -int(others))
		c.send(large[:100_000])
		until(t, "the reserve was left alone", func() bool { return held() == others+128<<10 })
		c.send(large[100_000:]).expect("0")
	})
}
