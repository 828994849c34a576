package commands

import (
	"bytes"
	"errors"

	"limitd/engine/policy"
)

// maxOverridesShown bounds the reply of POLICY GET.
const maxOverridesShown = 1000

var policyFamily = family{
	group: "policy", category: "policy", title: "Policies", own: true,
	notes: "[Policies](policies.md) explains limits, overrides, modes and the file.",
	commands: []*command{{
		name: "policy", arity: -2, summary: "Manages named limits.",
		subcommands: []*command{{
			name: "set", syntax: "name [FOR key] <limit [AND limit ...]|USE other>", arity: -4, flags: adminOnly | noScript | noMulti | setting, run: policySet,
			summary: "Gives a policy its limits, or overrides them for one key.",
			notes:   "Each limit is written as its command without the key. `USE` needs `FOR`.",
		}, {
			name: "mode", syntax: "name <ENFORCE|SHADOW|OFF>", arity: 4, flags: adminOnly | noScript | noMulti | setting, run: policyMode,
			summary: "Changes a policy's mode.",
		}, {
			name: "get", syntax: "name [FOR key]", arity: -3, flags: noScript | noMulti, run: policyGet,
			summary: "Describes a policy, or what applies to one key.",
			notes: "The reply is a map of `name`, `mode`, `limits` and their `source` (`file` or `command`). Without `FOR` it " +
				"adds `override_count`, and up to 1,000 `overrides`. With `FOR` it adds `overridden`, 1 or 0.",
		}, {
			name: "list", arity: 2, flags: noScript | noMulti, run: policyList,
			summary: "Lists the policies' names.",
		}, {
			name: "del", syntax: "name [FOR key]", arity: -3, flags: adminOnly | noScript | noMulti | setting, run: policyDel,
			summary: "Removes what commands set for a policy, or for one key.",
			notes:   "Replies 1 if it removed anything, and otherwise 0. What the policy file says applies again.",
		}, {
			name: "reload", arity: 2, flags: adminOnly | noScript | noMulti, run: policyReload,
			summary: "Reads the policy file again.",
			notes:   "A bad file gives an error with its line and cause, and the old policies stay.",
		}},
	}},
}

// cutFor takes an optional FOR key off the arguments after the policy's name.
func (c *call) cutFor() (key []byte, found bool, rest [][]byte) {
	rest = c.args[3:]
	if len(rest) >= 2 && is(rest[0], "for") {
		return rest[1], true, rest[2:]
	}
	return nil, false, rest
}

func policySet(c *call) error {
	key, forKey, rest := c.cutFor()
	plan, err := policy.ParsePlan(string(bytes.Join(rest, []byte(" "))))
	if err != nil {
		return err
	}
	if forKey {
		c.store.MakeRoom()
		if c.isExecutor {
			return c.okOnDisk(c.store.Policies().SetAgreedOverride(string(c.args[2]), key, plan))
		}
		return c.okOnDisk(c.store.Policies().SetOverride(string(c.args[2]), key, plan))
	}
	return c.okOnDisk(c.store.Policies().Set(string(c.args[2]), plan))
}

// admitSetting refuses an override that this node has no room for. Once the cluster has agreed on one, no node may.
func (c *call) admitSetting() error {
	if c.command.family == &scriptFamily && c.command.name == "load" {
		return c.host.scripts.AdmitLoad(c.args[2])
	}
	if c.command.family != &policyFamily || c.command.name != "set" {
		return nil
	}
	if key, forKey, _ := c.cutFor(); forKey {
		c.store.MakeRoom()
		if !c.store.Policies().HasRoomFor(string(c.args[2]), key) {
			return policy.ErrNoRoom
		}
	}
	return nil
}

func policyMode(c *call) error {
	mode, err := policy.ParseMode(string(c.args[3]))
	if err != nil {
		return err
	}
	if err = c.store.Policies().SetMode(string(c.args[2]), mode); err == nil {
		c.host.Log.Info("a policy's mode was set", "policy", string(c.args[2]), "mode", mode, "client", c.peer.Addr)
	}
	return c.okOnDisk(err)
}

func policyGet(c *call) error {
	key, forKey, rest := c.cutFor()
	if len(rest) > 0 {
		return wrongArity(c.command)
	}
	describe := func(info policy.Info, moreFields int) {
		c.out.Map(4 + moreFields)
		c.out.StringField("name", info.Name)
		c.out.StringField("mode", info.Mode.String())
		c.out.String("limits")
		c.out.Strings(info.Plan.Lines()...)
		c.out.StringField("source", info.Source.String())
	}
	if forKey {
		info, overridden, err := c.store.Policies().GetFor(string(c.args[2]), key)
		if err == nil {
			describe(info, 1)
			c.out.IntField("overridden", oneIf(overridden))
		}
		return err
	}
	info, overrides, err := c.store.Policies().Get(string(c.args[2]), maxOverridesShown)
	if err != nil {
		return err
	}
	describe(info, 2)
	c.out.IntField("override_count", int64(info.Overrides))
	c.out.String("overrides")
	c.out.Map(len(overrides))
	for _, o := range overrides {
		c.out.String(o.Key)
		c.out.Strings(o.Plan.Lines()...)
	}
	return nil
}

func policyList(c *call) error {
	all := c.store.Policies().List()
	c.out.Array(len(all))
	for _, info := range all {
		c.out.String(info.Name)
	}
	return nil
}

func policyDel(c *call) (err error) {
	var deleted bool
	switch key, forKey, rest := c.cutFor(); {
	case len(rest) > 0:
		return wrongArity(c.command)
	case forKey:
		deleted, err = c.store.Policies().DeleteOverride(string(c.args[2]), key)
	default:
		deleted, err = c.store.Policies().Delete(string(c.args[2]))
	}
	if err == nil {
		c.onDisk(func() { c.out.Int(oneIf(deleted)) })
	}
	return err
}

func policyReload(c *call) error {
	if c.host.ReloadPolicies == nil {
		return errors.New("there is no policy file; start limitd with --policies FILE")
	}
	return c.okUnless(c.host.ReloadPolicies())
}
