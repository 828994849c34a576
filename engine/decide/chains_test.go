package decide

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"limitd/engine"
)

// While the clock stands still, each of these is a counter with a limit of 12. Two share a key, and
// the keys are in different shards.
var chainLinks = [...]string{"THROTTLE a 12 1", "SLIDE a 12 1", "WINDOW b 12 1", "SLIDE c 12 1 BUCKETS 2", "THROTTLE d 12 1/m"}

type chainCall struct {
	links, costs []int
	action       string
}

type chainReply struct {
	allowed             bool
	remaining, position int
}

// chainModel is what a chain does when calls come one at a time.
var chainModel = porcupine.Model{
	Init: func() any { return [len(chainLinks)]int{} },
	Step: func(state, input, output any) (bool, any) {
		used, call, got := state.([len(chainLinks)]int), input.(chainCall), output.(chainReply)
		denies := func(i int) bool { return used[call.links[i]]+call.costs[i] > 12 }
		for i := range call.links {
			if denies(i) && (call.action == "" || call.action == "PEEK") {
				decider := got.position - 1
				return !got.allowed && denies(decider) && got.remaining == max(0, 12-used[call.links[decider]]), state
			}
		}
		want := chainReply{allowed: true, remaining: 13}
		for i, link := range call.links {
			change := map[string]int{"": call.costs[i], "FORCE": call.costs[i], "REFUND": -call.costs[i], "CLEAR": -used[link]}
			used[link] = max(0, used[link]+change[call.action])
			if remaining := max(0, 12-used[link]); remaining < want.remaining {
				want.remaining, want.position = remaining, i+1
			}
		}
		return got == want, used
	},
}

func TestRacingChainsAreLinearizable(t *testing.T) {
	for round := range uint64(10) {
		s := newTestStore(t, 1<<30, engine.Refuse)
		var ticks atomic.Int64
		var mu sync.Mutex
		var history []porcupine.Operation
		var wg sync.WaitGroup
		for worker := range 4 {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(round, uint64(worker)))
				for range 500 {
					actions := []string{"", "", "", "", "PEEK", "REFUND", "REFUND", "FORCE", "CLEAR"}
					call := chainCall{links: random.Perm(len(chainLinks))[:1+random.IntN(4)], action: actions[random.IntN(len(actions))]}
					var terms []string
					for i, link := range call.links {
						call.costs = append(call.costs, 1+random.IntN(5))
						terms = append(terms, fmt.Sprint(chainLinks[link], " COST ", call.costs[i]))
					}
					start := ticks.Add(1)
					d := s.decide("%s %s", strings.Join(terms, " AND "), call.action)
					reply, end := chainReply{d.Allowed, int(d.Remaining), d.Position}, ticks.Add(1)
					mu.Lock()
					history = append(history, porcupine.Operation{ClientId: worker, Input: call, Call: start, Output: reply, Return: end})
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		if !porcupine.CheckOperations(chainModel, history) {
			t.Fatalf("round %d has no order in which its replies are right", round)
		}
	}
}

// Limits that share a key, and come and go at different times, must behave as they do on keys of their own.
func TestStatesOnOneKeyLeaveEachOtherAlone(t *testing.T) {
	s, random := newTestStore(t, 1<<30, engine.Refuse), rand.New(rand.NewPCG(1, 1))
	limits := []string{
		"THROTTLE KEY 10 100/s", "THROTTLE KEY 9 1/7ms", "SLIDE KEY 90 50ms", "SLIDE KEY 10 20ms BUCKETS 3", "WINDOW KEY 300 30ms",
		"LEAK KEY 5 200/s", "ACQUIRE KEY 20 40ms",
	}
	for step := range 30_000 {
		s.clock.Advance(time.Duration(random.IntN(1<<random.IntN(18))) * time.Microsecond)
		if random.IntN(50) == 0 {
			s.expire()
		}
		var together, apart []string
		for _, i := range random.Perm(len(limits))[:1+random.IntN(4)] {
			term := fmt.Sprint(limits[i], " COST ", 1+random.IntN(1<<random.IntN(4)), " ID ", step)
			together, apart = append(together, strings.Replace(term, "KEY", "k", 1)), append(apart, strings.Replace(term, "KEY", fmt.Sprint(i), 1))
		}
		action := []string{"", "", "", "FORCE", "CLEAR", "REFUND"}[random.IntN(6)]
		if action == "REFUND" && strings.Contains(fmt.Sprint(together), "ACQUIRE") {
			continue
		}
		got, want := s.decide("%s %s", strings.Join(together, " AND "), action), s.decide("%s %s", strings.Join(apart, " AND "), action)
		if got != want {
			t.Fatalf("%s %s: got %+v, want %+v", together, action, got, want)
		}
	}
}
