package commands

import (
	"slices"

	"limitd/internal/resp"
)

// replySpan is where a reply lies in the output.
type replySpan struct{ start, end int }

// okOnDisk is okUnless for a change that must be on disk before the client hears of it.
func (c *call) okOnDisk(err error) error {
	if err == nil {
		c.onDisk(c.out.OK)
	}
	return err
}

// onDisk writes a reply that Commit will hold back until the disk has the change.
func (c *call) onDisk(reply func()) {
	start := len(c.out.Buf)
	reply()
	if c.waitsForDisk() {
		c.promised = append(c.promised, replySpan{start, len(c.out.Buf)})
	}
}

// In a cluster, Raft has such changes on disk before they run.
func (c *call) waitsForDisk() bool { return c.host.Snapshots != nil && c.host.Cluster == nil }

// Commit must come before the batch's replies are sent. It waits for the disk if any of them promises that,
// once for a whole pipeline. If the disk fails, those replies become errors. The changes stay, because an
// operator may need the kill switch just then.
func (s *Session) Commit(b *Batch) {
	if len(b.call.promised) == 0 && !b.call.awaitsDisk {
		return
	}
	if err := s.host.Snapshots.Save(); err != nil {
		var failure resp.Writer
		failure.Error("MISCONF the change is in effect, but is not on disk yet: " + err.Error())
		for _, reply := range slices.Backward(b.call.promised) {
			b.Out.Buf = slices.Replace(b.Out.Buf, reply.start, reply.end, failure.Buf...)
			s.host.CountError("MISCONF")
		}
	}
	b.call.promised, b.call.awaitsDisk = b.call.promised[:0], false
}
