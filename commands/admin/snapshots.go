package admin

import (
	"fmt"

	"limitd/commands"
	"limitd/replication/backend"
)

var snapshotFamily = &commands.Family{
	Group: "server", Title: "Snapshots",
	Notes: "These need `--data-dir`. [Persistence](persistence.md) explains snapshots and backups.",
	Commands: []*commands.Command{
		{Name: "save", Locks: commands.Unlocked, Flags: commands.AdminOnly, Run: withSnapshots(save),
			Summary: "Returns once all earlier changes are on disk.", Notes: "Other clients are served meanwhile."},
		{Name: "bgsave", Syntax: "[SCHEDULE]", Locks: commands.Unlocked, Flags: commands.AdminOnly, Run: withSnapshots(saveInBackground),
			Summary: "Starts a snapshot now."},
		{Name: "lastsave", Locks: commands.NoLocks, Flags: commands.Fast, Run: lastSave,
			Summary: "Gives the Unix time at which the disk last had everything.", Notes: "Without `--data-dir` it is 0."},
		{Name: "backup", Locks: commands.Unlocked, Flags: commands.AdminOnly, Run: withSnapshots(backup),
			Summary: "Makes a consistent copy of the data directory, and gives its path."},
	},
}

const errNoDataDir commands.Error = "ERR limitd keeps nothing on disk; start it with --data-dir"

func withSnapshots(run commands.Handler) commands.Handler {
	return func(c *commands.Call) error {
		if err := c.Host.Backend.Check(backend.Snapshots); err != nil {
			return commands.NotAllowed(c.Command, err)
		}
		if c.Host.Snapshots == nil {
			return errNoDataDir
		}
		return run(c)
	}
}

func save(c *commands.Call) error {
	if err := c.Host.Snapshots.Save(); err != nil {
		return fmt.Errorf("the snapshot failed: %w", err)
	}
	return c.OK()
}

func saveInBackground(c *commands.Call) error {
	if !commands.NoneOrOneOf(c.Args[1:], "schedule") {
		return commands.ErrSyntax
	}
	c.Host.Snapshots.SaveSoon()
	c.Out.Status("Background saving started")
	return nil
}

func lastSave(c *commands.Call) error {
	if c.Host.Snapshots == nil {
		return c.Int(0)
	}
	return c.Int(c.Host.Snapshots.Status().LastSave.Unix())
}

func backup(c *commands.Call) error {
	path, err := c.Host.Snapshots.Backup()
	if err != nil {
		return fmt.Errorf("the backup failed: %w", err)
	}
	return c.Reply(path)
}
