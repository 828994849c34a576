package commands

import (
	"fmt"

	"limitd/engine/policy"
	"limitd/replication/backend"
)

// Apply makes a change to the settings on this node alone. It is not for handlers, which call Call.Change.
func (h *Host) Apply(change *backend.Change) (outcome backend.Outcome) {
	var err error
	if outcome.Found, err = h.apply(change); err != nil {
		outcome.Refusal = ReplyText(err)
	}
	return outcome
}

func (h *Host) apply(change *backend.Change) (found bool, err error) {
	policies := h.Store.Policies()
	switch change.Kind {
	case backend.SetPolicy, backend.SetOverride:
		plan, err := policy.ParsePlan(string(change.Text))
		if err != nil {
			return false, err
		}
		if change.Kind == backend.SetPolicy {
			return false, policies.Set(change.Policy, plan)
		}
		return false, policies.SetAgreedOverride(change.Policy, change.Key, plan)
	case backend.SetPolicyMode, backend.SetServerMode:
		mode, err := policy.ParseMode(string(change.Text))
		if err != nil {
			return false, err
		}
		if change.Kind == backend.SetPolicyMode {
			return false, policies.SetMode(change.Policy, mode)
		}
		policies.SetServerMode(mode)
		return false, nil
	case backend.DeletePolicy:
		return policies.Delete(change.Policy)
	case backend.DeleteOverride:
		return policies.DeleteOverride(change.Policy, change.Key)
	case backend.LoadScript:
		return false, h.Scripts.load(change.Text)
	case backend.FlushScripts:
		h.Scripts.flush()
		return false, nil
	}
	return false, fmt.Errorf("unknown change %d to the settings", change.Kind)
}
