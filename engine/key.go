package engine

import (
	"bytes"

	"limitd/engine/table"
)

// Slots is the number of Redis Cluster hash slots.
const Slots = 16384

// Key is a key's name with the hashes that locate it.
type Key struct {
	Name []byte
	hash uint64
	slot uint16
}

// NewKey locates name, which it does not copy.
func NewKey(name []byte) (k Key) {
	k.Set(name)
	return k
}

// Set is NewKey in place.
func (k *Key) Set(name []byte) { k.Name, k.hash, k.slot = name, table.Hash(name), slotOf(name) }

// Hash returns a hash of the name, which differs from process to process.
func (k *Key) Hash() uint64 { return k.hash }

// Shards returns the set of the one shard that holds k.
func (k *Key) Shards() ShardSet { return 1 << k.Shard() }

// slotOf returns the Redis Cluster slot: a CRC of the name, or of its hash tag, the
// text between its first braces.
func slotOf(name []byte) uint16 {
	if open := bytes.IndexByte(name, '{'); open >= 0 {
		if length := bytes.IndexByte(name[open+1:], '}'); length > 0 {
			name = name[open+1:][:length]
		}
	}
	return crc16(name) % Slots
}

// crcTables[n][b] is the CRC-16/XMODEM of the byte b followed by n zero bytes.
var crcTables = func() (tables [8][256]uint16) {
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ 0x1021*(crc>>15)
			}
			tables[n][b] = crc
		}
	}
	return tables
}()

// crc16 takes eight bytes a step, whose look-ups do not wait for each other.
func crc16(b []byte) (crc uint16) {
	t := &crcTables
	for ; len(b) >= 8; b = b[8:] {
		crc = t[7][b[0]^byte(crc>>8)] ^ t[6][b[1]^byte(crc)] ^
			(t[5][b[2]] ^ t[4][b[3]] ^ t[3][b[4]] ^ t[2][b[5]] ^ t[1][b[6]] ^ t[0][b[7]])
	}
	for _, c := range b {
		crc = crc<<8 ^ t[0][c^byte(crc>>8)]
	}
	return crc
}

// Slot returns the key's Redis Cluster slot.
func (k *Key) Slot() int { return int(k.slot) }

// Shard returns the number of the key's shard.
func (k *Key) Shard() int { return int(k.slot / SlotsPerShard % ShardCount) }
