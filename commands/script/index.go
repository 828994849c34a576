package script

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
)

// index finds entries by a text. Readers take no lock and write nothing, so they do
// not slow each other down. Writers must exclude each other.
type index struct {
	seed    maphash.Seed
	buckets [4096]atomic.Pointer[[]keyed] // each replaced whole
}

type keyed struct {
	key   string
	entry *entry
}

func (x *index) bucket(key string) (*atomic.Pointer[[]keyed], []keyed) {
	bucket := &x.buckets[maphash.String(x.seed, key)%uint64(len(x.buckets))]
	if items := bucket.Load(); items != nil {
		return bucket, *items
	}
	return bucket, nil
}

func (x *index) find(key string) *entry {
	_, items := x.bucket(key)
	for _, item := range items {
		if item.key == key {
			return item.entry
		}
	}
	return nil
}

func (x *index) add(key string, e *entry) {
	bucket, items := x.bucket(key)
	bucket.Store(new(append(slices.Clone(items), keyed{key, e})))
}

func (x *index) remove(key string) {
	bucket, items := x.bucket(key)
	bucket.Store(new(slices.DeleteFunc(slices.Clone(items), func(item keyed) bool { return item.key == key })))
}
