package commands_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"limitd/internal/resp"
)

func TestMessagesReachJustThePresentSubscribers(t *testing.T) {
	h, random := newSmallHost(t), rand.New(rand.NewPCG(1, 2))
	publisher := h.connect()
	type listener struct {
		*testClient
		channels map[string]bool
		due      resp.Writer
	}
	var listeners []*listener
	for range 20 {
		listeners = append(listeners, &listener{testClient: h.connect(), channels: map[string]bool{}})
	}
	read := func(l *listener) {
		var got resp.Writer
		for taken := true; taken; l.MessagesSent() {
			taken, _ = l.TakeMessages(&got)
		}
		if string(got.Buf) != string(l.due.Buf) {
			t.Fatalf("got %.200q, want %.200q", got.Buf, l.due.Buf)
		}
		l.due.Buf = nil
	}
	for i := range 20_000 {
		l, channel := listeners[random.IntN(len(listeners))], strconv.Itoa(random.IntN(3))
		// Audiences fill and empty by turns.
		switch joins := random.IntN(10) < 9-i/1000%2*9; {
		case random.IntN(2) == 0:
			text, receivers := strings.Repeat(strconv.Itoa(i), random.IntN(300)), 0
			for _, l := range listeners {
				if l.channels[channel] {
					l.due.Strings("message", channel, text)
					receivers++
				}
			}
			if got := publisher.sendWords("PUBLISH", channel, text); got != fmt.Sprint(receivers) {
				t.Fatalf("step %d: %s receivers, want %d", i, got, receivers)
			}
		case joins:
			l.do("SUBSCRIBE " + channel)
			l.channels[channel] = true
		default:
			read(l)
			l.do("UNSUBSCRIBE " + channel)
			delete(l.channels, channel)
		}
	}
	for _, l := range listeners {
		read(l)
		l.Close()
	}
	if held := h.Store.Budget().Total(); held != 0 || publisher.sendWords("PUBLISH", "0", "x") != "0" {
		t.Fatalf("%d bytes or a subscriber are left", held)
	}
}
