package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// entries visits a mapping, which may be null. Keys are taken as written, and may not
// repeat. What a merge key (<<) brings comes last, where the mapping has no such key.
func entries(n *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	return mergedEntries(n, make(map[string]*yaml.Node, len(n.Content)/2), map[*yaml.Node]bool{}, visit)
}

// mergedEntries has in owners the mapping that each key came from, and in done the
// mappings already visited, which an alias could otherwise make endless.
func mergedEntries(n *yaml.Node, owners map[string]*yaml.Node, done map[*yaml.Node]bool, visit func(string, *yaml.Node) error) error {
	if isNull(n) || done[n] {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		return at(n, errors.New(`expected lines of the form "name: value" here`))
	}
	done[n] = true
	var merged []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolved(n.Content[i]), resolved(n.Content[i+1])
		switch owner := owners[key.Value]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			return at(key, errors.New(`a name must be plain text; put it in quotes if it starts with { or [`))
		case owner == n:
			return at(key, fmt.Errorf("%s appears twice", quote(key.Value)))
		case owner == nil:
			owners[key.Value] = n
			if err := visit(key.Value, value); err != nil {
				return at(key, err)
			}
		}
	}
	for _, other := range merged {
		if err := mergedEntries(resolved(other), owners, done, visit); err != nil {
			return err
		}
	}
	return nil
}

// fields visits a mapping whose keys must be among those of known.
func fields(n *yaml.Node, known map[string]func(*yaml.Node) error) error {
	return entries(n, func(key string, value *yaml.Node) error {
		if read := known[key]; read != nil {
			return read(value)
		}
		return fmt.Errorf("unknown field %s; here the fields are: %s", quote(key), strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	})
}

// text adapts a reader of one value.
func text(read func(string) error) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.ScalarNode {
			return errors.New("expected a single value here")
		}
		return read(strings.TrimSpace(n.Value))
	}
}
