package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/yuin/gopher-lua/parse"
)

// explain words the parser's error as Lua would, as far as the tokens around it allow.
func (sc *screen) explain(e *parse.Error) *Error {
	// Screen again, up to the token at fault.
	upTo := screen{source: sc.source, line: 1, previous: "do", stopLine: e.Pos.Line, stopColumn: e.Pos.Column}
	_ = upTo.run() // the parser stopped before any fault of the screen's
	token := cmp.Or(upTo.stoppedAt, "<eof>")
	if e.Message == "parse error" { // an expression where a statement belongs
		return errorNear(upTo.line, "'=' expected", token)
	}
	return errorNear(upTo.line, upTo.expectation(token), token)
}

var (
	beforeName    = []string{".", ":", "local", "for"}
	beforeOperand = strings.Fields("( { = , [ + - * / % ^ # .. == ~= < <= > >= and or not if elseif while until in")
	beforeBlock   = []string{"do", "then", "else", "repeat", "end", ";"}
	afterBlock    = []string{"<eof>", "end", "else", "elseif", "until"}
	closers       = map[string]string{"(": ")", "{": "}", "[": "]", "repeat": "until"}
)

// expectation says what Lua wanted in place of token.
func (sc *screen) expectation(token string) string {
	endsBlock := slices.Contains(afterBlock, token)
	switch {
	case slices.Contains(beforeName, sc.previous):
		return "'<name>' expected"
	case slices.Contains(beforeOperand, sc.previous),
		sc.previous == "return" && !endsBlock,
		slices.Contains(beforeBlock, sc.previous) && !endsBlock:
		return "unexpected symbol"
	case len(sc.open) == 0:
		return "'<eof>' expected"
	}
	open := sc.open[len(sc.open)-1]
	if open.awaits != "" {
		return fmt.Sprintf("'%s' expected", open.awaits)
	}
	closer := cmp.Or(closers[open.token], "end")
	if open.line == sc.line || closer == "]" {
		return fmt.Sprintf("'%s' expected", closer)
	}
	return fmt.Sprintf("'%s' expected (to close '%s' at line %d)", closer, open.token, open.line)
}
