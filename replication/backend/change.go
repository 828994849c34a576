package backend

// Change is one change to the settings that nodes share: the policies, the modes and the loaded scripts.
// The names of its fields and the values of its kinds are part of the format of Raft's log.
type Change struct {
	Kind ChangeKind
	// Policy names one, and Key the key of an override.
	Policy string
	Key    []byte
	// Text is limits, a mode or a script, as a command spells it.
	Text []byte
}

// ChangeKind says what a Change does.
type ChangeKind uint8

// The kinds of change.
const (
	SetPolicy ChangeKind = iota + 1
	SetOverride
	SetPolicyMode
	DeletePolicy
	DeleteOverride
	SetServerMode
	LoadScript
	FlushScripts
)

// Outcome is how a Change has ended.
type Outcome struct {
	// Found says that there was something to delete.
	Found bool
	// Refusal is the error reply of a change that was not made.
	Refusal string
	// Saved says that the change is on disk. Otherwise the next snapshot takes it there.
	Saved bool
}
