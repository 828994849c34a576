package replication

import (
	"bytes"
	"encoding/binary"
	"testing"

	"limitd/engine"
	"limitd/engine/decide"
	"limitd/internal/fakeclock"
)

func throttle(store *engine.Store, command string) error {
	r := decide.Request{At: store.Now()}
	if err := r.Parse(bytes.Fields([]byte(command))); err != nil {
		return err
	}
	r.LocateKeys(new(engine.NewKey(r.Terms[0].Key)))
	return decide.New(store).Decide(&r, new(decide.Decision))
}

// Frames with the right checksum and any contents end in an error at worst, and leave a store that decides.
func FuzzStream(f *testing.F) {
	const chain = "THROTTLE k 9 1/m AND SLIDE k 9 1m AND ACQUIRE j 9 1m ID a"
	newStore := func(t testing.TB) *engine.Store {
		store := engine.New(engine.Config{Clock: fakeclock.New(fakeclock.Start), MaxMemory: 1 << 30})
		t.Cleanup(store.Close)
		if err := throttle(store, chain); err != nil {
			t.Fatal(err)
		}
		return store
	}
	sender, all := newStore(f), engine.AllShards
	frame := func(h frameHeader, changes []byte) []byte {
		h.Mono, h.Shards = sender.Now().Mono, all
		b, _ := binary.Append(nil, binary.BigEndian, h)
		return append(b, changes...)
	}
	for part := range sender.Copy(all, copyPartSize, func() {}) {
		f.Add(frame(frameHeader{Copying: all, Begin: all}, part), frame(frameHeader{Copying: all, End: all}, nil))
		f.Add(frame(frameHeader{}, nil), frame(frameHeader{}, part))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		store := newStore(t)
		r := Receiver{Store: store, Catalogs: true, Open: func([]byte) error { return nil }}
		r.Admit = func(_ uint64, apply func(engine.ShardSet) error) error { return apply(all) }
		_, err := r.open(nil, nil)
		for _, frame := range [][]byte{first, second} {
			if err == nil {
				_, err = r.receive(frame, nil)
			}
		}
		_ = throttle(store, chain) // the keys may have another type now
		if err := throttle(store, "SLIDE untouched 1 1"); err != nil {
			t.Fatal(err)
		}
	})
}
