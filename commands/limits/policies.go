package limits

import (
	"bytes"
	"errors"
	"strings"

	"limitd/commands"
	"limitd/engine/policy"
	"limitd/replication/backend"
)

// maxOverridesShown bounds the reply of POLICY GET.
const maxOverridesShown = 1000

var policyFamily = &commands.Family{
	Group: "policy", Category: "policy", Title: "Policies", Own: true,
	Notes: "[Policies](policies.md) explains limits, overrides, modes and the file.",
	Commands: []*commands.Command{{
		Name: "policy", Summary: "Manages named limits.",
		Subcommands: []*commands.Command{{
			Name: "set", Syntax: "name [FOR key] <limit [AND limit ...]|USE other>", Locks: commands.Unlocked, Flags: commands.AdminOnly | commands.Setting,
			Effects: commands.ChangesSettings, Run: policySet,
			Summary: "Gives a policy its limits, or overrides them for one key.",
			Notes:   "Each limit is written as its command without the key. `USE` needs `FOR`.",
		}, {
			Name: "mode", Syntax: "name <ENFORCE|SHADOW|OFF>", Locks: commands.Unlocked, Flags: commands.AdminOnly | commands.Setting,
			Effects: commands.ChangesSettings, Run: policyMode,
			Summary: "Changes a policy's mode.",
		}, {
			Name: "get", Syntax: "name [FOR key]", Locks: commands.Unlocked, Flags: commands.Shared, Run: policyGet,
			Summary: "Describes a policy, or what applies to one key.",
			Notes: "The reply is a map of `name`, `mode`, `limits` and their `source` (`file` or `command`). Without `FOR` it " +
				"adds `override_count`, and up to 1,000 `overrides`. With `FOR` it adds `overridden`, 1 or 0.",
		}, {
			Name: "list", Locks: commands.Unlocked, Flags: commands.Shared, Run: policyList,
			Summary: "Lists the policies' names.",
		}, {
			Name: "del", Syntax: "name [FOR key]", Locks: commands.Unlocked, Flags: commands.AdminOnly | commands.Setting,
			Effects: commands.ChangesSettings, Run: policyDel,
			Summary: "Removes what commands set for a policy, or for one key.",
			Notes:   "Replies 1 if it removed anything, and otherwise 0. What the policy file says applies again.",
		}, {
			Name: "reload", Locks: commands.Unlocked, Flags: commands.AdminOnly | commands.Shared,
			Effects: commands.ChangesSettings, Run: policyReload,
			Summary: "Reads the policy file again.",
			Notes:   "A bad file gives an error with its line and cause, and the old policies stay.",
		}},
	}},
}

// cutFor takes an optional FOR key off the arguments after the policy's name.
func cutFor(c *commands.Call) (key []byte, found bool, rest [][]byte) {
	rest = c.Args[3:]
	if len(rest) >= 2 && commands.Is(rest[0], "for") {
		return rest[1], true, rest[2:]
	}
	return nil, false, rest
}

func policySet(c *commands.Call) error {
	key, forKey, rest := cutFor(c)
	change := backend.Change{Kind: backend.SetPolicy, Policy: string(c.Args[2]), Key: key, Text: bytes.Join(rest, []byte(" "))}
	if forKey {
		change.Kind = backend.SetOverride
		// Once the nodes have agreed on an override, none may refuse it. So the one that is asked does.
		c.Store.MakeRoom()
		if !c.Store.Policies().HasRoomFor(change.Policy, key) {
			return policy.ErrNoRoom
		}
	}
	return c.Change(change, commands.ReplyOK)
}

func policyMode(c *commands.Call) error {
	change := backend.Change{Kind: backend.SetPolicyMode, Policy: string(c.Args[2]), Text: c.Args[3]}
	return c.Change(change, func(c *commands.Call, change *backend.Change, _ backend.Outcome) {
		c.Host.Log.Info("a policy's mode was set", "policy", change.Policy, "mode", strings.ToLower(string(change.Text)), "client", c.Peer.Addr)
		c.Out.OK()
	})
}

func policyGet(c *commands.Call) error {
	key, forKey, rest := cutFor(c)
	if len(rest) > 0 {
		return commands.WrongArity(c.Command)
	}
	describe := func(info policy.Info, more ...any) error {
		fields := commands.Map{"name", info.Name, "mode", info.Mode.String(), "limits", info.Plan.Lines(), "source", info.Source.String()}
		return c.Reply(append(fields, more...))
	}
	if forKey {
		info, overridden, err := c.Store.Policies().GetFor(string(c.Args[2]), key)
		if err != nil {
			return err
		}
		return describe(info, "overridden", commands.OneIf(overridden))
	}
	info, overrides, err := c.Store.Policies().Get(string(c.Args[2]), maxOverridesShown)
	if err != nil {
		return err
	}
	var shown commands.Map
	for _, o := range overrides {
		shown = append(shown, o.Key, o.Plan.Lines())
	}
	return describe(info, "override_count", int64(info.Overrides), "overrides", shown)
}

func policyList(c *commands.Call) error {
	all := c.Store.Policies().List()
	c.Out.Array(len(all))
	for _, info := range all {
		c.Out.String(info.Name)
	}
	return nil
}

func policyDel(c *commands.Call) error {
	key, forKey, rest := cutFor(c)
	if len(rest) > 0 {
		return commands.WrongArity(c.Command)
	}
	change := backend.Change{Kind: backend.DeletePolicy, Policy: string(c.Args[2]), Key: key}
	if forKey {
		change.Kind = backend.DeleteOverride
	}
	return c.Change(change, func(c *commands.Call, _ *backend.Change, outcome backend.Outcome) {
		c.Out.Int(commands.OneIf(outcome.Found))
	})
}

func policyReload(c *commands.Call) error {
	if c.Host.ReloadPolicies == nil {
		return errors.New("there is no policy file; start limitd with --policies FILE")
	}
	return c.OKUnless(c.Host.ReloadPolicies())
}
