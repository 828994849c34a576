package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"limitd/engine/limiter"
)

// File is a valid policy file. Give it to Install, or Discard it.
type File struct {
	path     string
	text     []byte
	policies map[string]*filePolicy
}

type filePolicy struct {
	settings
	gate      Gate
	overrides *overrides
}

func newFilePolicy(used *atomic.Int64) *filePolicy {
	return &filePolicy{gate: defaultGate, overrides: newOverrides(used)}
}

// Size returns how many policies and overrides f has.
func (f *File) Size() (policies, overrides int) {
	for _, p := range f.policies {
		overrides += p.overrides.keys.Len()
	}
	return len(f.policies), overrides
}

// Discard gives the memory of f back.
func (f *File) Discard() {
	for _, p := range f.policies {
		p.overrides.discard()
	}
}

// ParseFile reads the YAML that is at path. Its overrides count their bytes in used. An
// error gives the path, the line and the cause.
func ParseFile(path string, text []byte, used *atomic.Int64) (*File, error) {
	r := fileReader{File: &File{path, text, map[string]*filePolicy{}}, used: used, plans: map[string]*Plan{}, uses: map[string]*yaml.Node{}}
	if err := r.read(); err != nil {
		r.Discard()
		return nil, fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return r.File, nil
}

// fileReader works on YAML's nodes, not on decoded values. So every scalar keeps the text
// that was written, and every error has its line.
type fileReader struct {
	*File
	used *atomic.Int64
	// plans spares parsing the same text again.
	plans map[string]*Plan
	// uses has a place where each USE appears.
	uses map[string]*yaml.Node
}

// lineError is a cause with the line that it is on.
type lineError struct {
	line  int
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.cause) }

// at gives err the line of n, unless it has a line already.
func at(n *yaml.Node, err error) error {
	if _, placed := errors.AsType[*lineError](err); err == nil || placed {
		return err
	}
	return &lineError{n.Line, err}
}

func (r *fileReader) read() error {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(r.text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil && strings.HasPrefix(err.Error(), "yaml: found ") {
			// The parser leaves the line out when it is the first.
			return &lineError{1, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))}
		} else if err != nil {
			return err
		}
		if next := document.Content[0]; !isNull(next) && root != nil {
			return at(next, errors.New("a second YAML document begins; keep all policies in one"))
		} else if !isNull(next) {
			root = next
		}
	}
	if root == nil {
		return errors.New(`the file is empty; to have no policies, write "policies: {}"`)
	}
	if root.Kind == yaml.MappingNode && len(root.Content) == 0 {
		return at(root, errors.New(`"policies" is missing`))
	}
	err := fields(root, map[string]func(*yaml.Node) error{"policies": func(n *yaml.Node) error {
		if isNull(n) {
			return errors.New(`"policies" is empty; to have none, write "policies: {}"`)
		}
		return entries(n, r.readPolicy)
	}})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.uses)) {
		if r.policies[name] == nil {
			return at(r.uses[name], fmt.Errorf("USE names %s, which is not a policy in this file", quote(name)))
		}
	}
	return nil
}

func (r *fileReader) readPolicy(name string, n *yaml.Node) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if len(r.policies) == MaxPolicies {
		return errTooMany
	}
	p := newFilePolicy(r.used)
	r.policies[name] = p
	err := fields(n, map[string]func(*yaml.Node) error{
		"limits": func(n *yaml.Node) (err error) {
			p.plan, err = r.readPlan(n)
			if err == nil && p.plan.use != "" {
				return errUseInPolicy
			}
			return err
		},
		"mode": text(func(name string) (err error) {
			p.mode, err = ParseMode(name)
			return err
		}),
		"overrides": func(n *yaml.Node) error {
			return entries(n, func(key string, n *yaml.Node) error { return r.readOverride(p, []byte(key), n) })
		},
		"gate": func(n *yaml.Node) error {
			return fields(n, map[string]func(*yaml.Node) error{
				"key": text(p.gate.setKey), "status": text(p.gate.setStatus), "on_error": text(p.gate.setOnError),
			})
		},
	})
	if err == nil && p.plan == nil {
		return fmt.Errorf(`policy %s has no "limits"`, quote(name))
	}
	return err
}

func (r *fileReader) readOverride(p *filePolicy, key []byte, n *yaml.Node) error {
	if err := limiter.CheckKey(key); err != nil {
		return err
	}
	plan, err := r.readPlan(n)
	if err != nil {
		return err
	}
	if plan.use != "" && r.uses[plan.use] == nil {
		r.uses[plan.use] = n
	}
	p.overrides.set(key, plan)
	return nil
}

// readPlan takes a list of limits, or one limit alone.
func (r *fileReader) readPlan(n *yaml.Node) (*Plan, error) {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	if len(items) == 0 || isNull(n) {
		return nil, errors.New("no limit is given; write at least one, such as THROTTLE 20 10/s")
	}
	lines := make([]string, len(items))
	for i, item := range items {
		item = resolved(item)
		if item.Kind != yaml.ScalarNode || isNull(item) {
			return nil, at(item, errors.New("a limit must be one line of text, such as THROTTLE 20 10/s"))
		}
		lines[i] = item.Value
	}
	plan, err := r.parsePlan(lines)
	// The fault is on the first line at which the list goes wrong.
	for i := 0; err != nil; i++ {
		if _, err := r.parsePlan(lines[:i+1]); err != nil {
			if n.Style&yaml.FlowStyle != 0 && i > 0 && strings.IndexAny(lines[i], "0123456789") == 0 {
				err = fmt.Errorf("%w (between brackets a comma ends a limit; write 0.5 or 1000)", err)
			}
			return nil, at(items[i], err)
		}
	}
	return plan, nil
}

func (r *fileReader) parsePlan(lines []string) (plan *Plan, err error) {
	text := strings.Join(lines, " AND ")
	plan = r.plans[text]
	if plan == nil {
		if plan, err = ParsePlan(text); err == nil {
			r.plans[text] = plan
		}
	}
	return plan, err
}
