package policy

import (
	"errors"
	"strings"
)

// Mode says how far limits take effect. Of two modes the greater is the laxer.
type Mode uint8

// The modes.
const (
	// Enforce charges and denies.
	Enforce Mode = iota
	// Shadow charges and counts what it would deny, but allows every call.
	Shadow
	// Off allows every call and charges nothing.
	Off
)

var modeNames = [...]string{Enforce: "enforce", Shadow: "shadow", Off: "off"}

// String returns the mode's name.
func (m Mode) String() string { return modeNames[m] }

// ParseMode reads a mode's name in any letter case.
func ParseMode(name string) (Mode, error) {
	for mode, known := range modeNames {
		if strings.EqualFold(name, known) {
			return Mode(mode), nil
		}
	}
	return 0, errors.New("invalid mode " + quote(name) + ": use enforce, shadow or off")
}

// Result is how a call ended.
type Result uint8

// The results.
const (
	Allowed Result = iota
	Denied
	// ShadowDenied is an allowed call that a limit in shadow mode would have denied.
	ShadowDenied

	// NumResults is the length of an array that is indexed by Result.
	NumResults = int(ShadowDenied) + 1
)

// String returns the name that the metrics use.
func (r Result) String() string {
	return [...]string{Allowed: "allowed", Denied: "denied", ShadowDenied: "shadow_denied"}[r]
}
