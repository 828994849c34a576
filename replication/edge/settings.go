package edge

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"limitd/engine/policy"
	"limitd/internal/wire"
)

var errNoPolicies = fmt.Errorf("%w: the edge has had none since it started, so it knows no policies", ErrDown)

// follower keeps the edge's policies and modes the same as the upstream's.
type follower struct {
	turn turn
	// version is nil until the edge has had them once.
	version atomic.Pointer[policy.Version]
}

// noteSettings fetches the settings in the background if they are not at that version.
func (e *Edge) noteSettings(latest policy.Version) {
	if f := &e.settings; len(f.turn) == 0 && f.present() != latest {
		go e.FollowSettings()
	}
}

func (f *follower) present() policy.Version { return *cmp.Or(f.version.Load(), new(policy.Version)) }

// FollowSettings returns once the edge has the upstream's present policies and modes, or has no upstream.
func (e *Edge) FollowSettings() {
	f := &e.settings
	f.turn.take()
	defer f.turn.end()
	s := e.session.Load()
	if s == nil {
		return
	}
	call := s.commands.Start(methodSettings, appendVersion(nil, f.present()))
	defer call.Release()
	if s.await(call) != nil {
		return
	}
	// The registry may keep the names and values.
	version, err := applySettings(e.Store.Policies(), new(wire.NewReader(bytes.Clone(call.Answer))))
	f.version.Store(&version)
	if err != nil {
		e.Log.Error("cannot follow the upstream's policies; run the same version as it does", "cause", err)
	}
}

func appendSettings(dst []byte, registry *policy.Registry, since policy.Version) []byte {
	var settings []byte
	version, whole := registry.Since(since, func(s policy.Setting) {
		settings = wire.AppendField(wire.AppendFlag(wire.AppendField(settings, s.Name), s.Value != nil), s.Value)
	})
	return append(wire.AppendFlag(appendVersion(dst, version), whole), settings...)
}

func applySettings(registry *policy.Registry, r *wire.Reader) (policy.Version, error) {
	version, whole := readVersion(r), r.Flag()
	var settings []policy.Setting
	for r.More() {
		name, isSet, value := r.Field(), r.Flag(), r.Field()
		if !isSet {
			value = nil
		}
		settings = append(settings, policy.Setting{Name: name, Value: value})
	}
	if !r.OK() {
		return policy.Version{}, errors.New("they are malformed")
	}
	return version, registry.Follow(settings, whole)
}
