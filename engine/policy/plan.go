package policy

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"limitd/engine/limiter"
)

const (
	maxNameSize = 128
	maxPlanSize = 4 << 10
)

func quote(text string) string { return limiter.Quote([]byte(text)) }

// CheckName keeps to names that are safe in a metric's label and in a log line.
func CheckName(name string) error {
	unfit := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if name == "" || len(name) > maxNameSize || !utf8.ValidString(name) || strings.ContainsFunc(name, unfit) {
		return fmt.Errorf("invalid policy name %s: use 1 to %d bytes of text without spaces, such as api", quote(name), maxNameSize)
	}
	return nil
}

// Plan is what applies to a key: limits, or another policy's. It never changes.
type Plan struct {
	limits []limiter.Term
	use    string
	text   string
}

// ParsePlan reads limits that are joined by AND, or USE and a policy's name.
func ParsePlan(text string) (*Plan, error) {
	if len(text) > maxPlanSize {
		return nil, errors.New("the limits are longer than 4 KiB")
	}
	words := bytes.Fields([]byte(text))
	plan := &Plan{text: string(bytes.Join(words, []byte(" ")))}
	if len(words) > 0 && limiter.IsWord(words[0], "use") {
		if len(words) != 2 {
			return nil, errors.New("USE takes one policy's name and nothing else, such as USE pro")
		}
		plan.use = string(words[1])
		return plan, CheckName(plan.use)
	}
	var err error
	plan.limits, err = limiter.ParseLimits(words)
	return plan, err
}

var errUseInPolicy = errors.New("USE is for one key's override; a policy needs limits of its own")

var conjunction = regexp.MustCompile("(?i) and ")

// Lines returns the text of each limit.
func (p *Plan) Lines() []string { return conjunction.Split(p.text, -1) }
