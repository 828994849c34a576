package commands

import (
	"fmt"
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
		if c.host.Edge != nil {
			return notOnEdge(c.command)
		} else if c.host.Snapshots == nil {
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
