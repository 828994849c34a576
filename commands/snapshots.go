package commands

import (
	"fmt"
	"slices"

	"limitd/internal/resp"
)

var snapshotFamily = family{
	group: "server", title: "Snapshots",
	notes: "These need `--data-dir`. [Persistence](persistence.md) explains snapshots and backups.",
	commands: []*command{
		{name: "save", arity: 1, flags: adminOnly | noScript | noMulti, run: withSnapshots(save),
			summary: "Returns once all earlier changes are on disk.", notes: "Other clients are served meanwhile."},
		{name: "bgsave", syntax: "[SCHEDULE]", arity: -1, flags: adminOnly | noScript | noMulti, run: withSnapshots(saveInBackground),
			summary: "Starts a snapshot now."},
		{name: "lastsave", arity: 1, flags: fast, run: lastSave,
			summary: "Gives the Unix time at which the disk last had everything.", notes: "Without `--data-dir` it is 0."},
		{name: "backup", arity: 1, flags: adminOnly | noScript | noMulti, run: withSnapshots(backup),
			summary: "Makes a consistent copy of the data directory, and gives its path."},
	},
}

const errNoDataDir replyError = "ERR limitd keeps nothing on disk; start it with --data-dir"

func withSnapshots(run func(*call) error) func(*call) error {
	return func(c *call) error {
		if c.host.Snapshots == nil {
			return errNoDataDir
		}
		return run(c)
	}
}

func save(c *call) error {
	if err := c.host.Snapshots.Save(); err != nil {
		return fmt.Errorf("the snapshot failed: %w", err)
	}
	return c.okUnless(nil)
}

func saveInBackground(c *call) error {
	if len(c.args) > 2 || len(c.args) == 2 && !is(c.args[1], "schedule") {
		return errSyntax
	}
	c.host.Snapshots.SaveSoon()
	c.out.Status("Background saving started")
	return nil
}

func lastSave(c *call) error {
	if c.host.Snapshots == nil {
		c.out.Int(0)
	} else {
		c.out.Int(c.host.Snapshots.Status().LastSave.Unix())
	}
	return nil
}

func backup(c *call) error {
	path, err := c.host.Snapshots.Backup()
	if err != nil {
		return fmt.Errorf("the backup failed: %w", err)
	}
	c.out.String(path)
	return nil
}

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
	if reply(); c.waitsForDisk() {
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
