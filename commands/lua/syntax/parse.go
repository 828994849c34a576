// Package syntax turns Lua 5.1 source into gopher-lua's syntax tree.
//
// That parser's language differs a little from Lua 5.1 and it has no limits, so the
// source is screened first: what Lua refuses is refused, and what Lua accepts is
// respelled where the parser would misread it.
package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

// Error is a fault in the source.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Message) }

func errorNear(line int, message, token string) *Error {
	const longest = 200
	return &Error{line, fmt.Sprintf("%s near '%s'", message, token[:min(len(token), longest)])}
}

// Parse parses a chunk, and says how many tokens it read, even after a fault. Every name in
// the tree must be read through Name.
func Parse(source string) (_ []ast.Stmt, tokens int, _ *Error) {
	sc := screen{source: source, line: 1, previous: "do"}
	fault := sc.run()
	body, err := parse.Parse(bytes.NewReader(sc.out), "")
	var parseError *parse.Error
	switch {
	case errors.As(err, &parseError) && (fault == nil || parseError.Pos.Line != parse.EOF):
		// The parser saw only what precedes the screen's fault, so its own comes first.
		return nil, sc.tokens, sc.explain(parseError)
	case fault != nil:
		return nil, sc.tokens, fault
	case err != nil:
		return nil, sc.tokens, &Error{sc.line, err.Error()}
	}
	return body, sc.tokens, nil
}

// Name returns a name as the source spelled it. The screen hides goto, which only the
// parser takes for a keyword, by adding an underscore to it and to its look-alikes.
func Name(parsed string) string {
	if resemblesGoto(parsed) {
		return parsed[:len(parsed)-1]
	}
	return parsed
}

func resemblesGoto(name string) bool { return strings.TrimRight(name, "_") == "goto" }

// StringValue returns the text of a string literal or of a field's name. The screen
// starts every literal with a space, which tells them apart.
func StringValue(e *ast.StringExpr) string {
	if literal, ok := strings.CutPrefix(e.Value, " "); ok {
		return literal
	}
	return Name(e.Value)
}
