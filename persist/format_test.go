package persist

import (
	"bytes"
	"testing"

	"limitd/engine"
	"limitd/engine/feed"
	"limitd/internal/fakeclock"
)

// What the database gives back is either refused, or fit to be passed on to a replica.
func FuzzRecords(f *testing.F) {
	key := engine.NewKey([]byte("k"))
	stored := firstGeneration.appendKey(nil, &feed.Change{Slot: uint16(key.Slot()), Key: key.Name})
	f.Add(stored, []byte("\x01text"))
	f.Add(append(stored, "\x00\x00\x00\x00\x00\x00\x00\x07"...), []byte("\x00\x01a\x01b"))
	f.Add([]byte("a\x20\x00\x00\x0alimits api"), []byte("SLIDE 1 1"))
	f.Add(encodeMarker(7), head{firstGeneration, 7, engine.Instant{Mono: 1, Wall: 2}, 3}.encode())
	f.Fuzz(func(t *testing.T, key, value []byte) {
		_, _ = decodeMarker(key)
		if h, err := decodeHead(value); err == nil && (h.at.Mono < 0 || !bytes.Equal(h.encode()[4:], value[4:])) {
			t.Fatalf("got %+v", h)
		}
		store := engine.New(engine.Config{Clock: fakeclock.New(fakeclock.Start), MaxMemory: 1 << 30})
		defer store.Close()
		follower, into := store.Feed().Follow(), store.NewRestorer(0)
		var c feed.Change
		if decodeChange(&c, key, value) != nil || into.Add(&c) != nil || into.Finish() != nil {
			return
		}
		batches, _ := follower.Next(func() {})
		if err := store.NewMirror().Apply(&engine.Delivery{Changes: engine.AppendChanges(store.CopyCatalogs(), batches[0], engine.AllShards)}); err != nil {
			t.Fatal(err)
		}
	})
}
