package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/valyala/fasthttp"

	"limitd/engine/limiter"
	"limitd/server/node"
)

const checkPath = "/v1/check"

// check serves /v1/check.
func (s *Server) check(r *fasthttp.RequestCtx) outcome {
	switch {
	case !r.IsPost():
		r.Response.Header.Set("Allow", http.MethodPost)
		return wrongMethod.reply(r, "use POST, with a body such as "+exampleBody)
	// A browser puts Origin on every POST. No origin is let through, since a page whose name was
	// rebound to limitd's address counts as limitd's own.
	case len(r.Request.Header.PeekAll("Origin")) > 0:
		return forbidden.reply(r, "web pages may not call limitd, and this request has an Origin header")
	case !s.hasRole(r, node.User):
		return askForPassword(r)
	}
	body, err := io.ReadAll(io.LimitReader(cmp.Or[io.Reader](r.RequestBodyStream(), http.NoBody), maxBodySize+1))
	if len(body) > maxBodySize {
		return tooLarge.reply(r, "the body is longer than 64 KiB")
	}
	if err != nil {
		return badRequest.reply(r, err.Error())
	}
	args, err := parseCheck(body)
	if err != nil {
		return badRequest.reply(r, err.Error())
	}
	c := calls.Get().(*call)
	defer calls.Put(c)
	err = s.decide(c, args)
	switch {
	case err != nil:
		return outcomeOf(err).reply(r, err.Error())
	case !c.decision.Allowed:
		return c.reply(r, http.StatusTooManyRequests, rateLimited)
	}
	return c.reply(r, http.StatusOK, allowed)
}

const exampleBody = `{"key":"user:42","policy":"api"}`

// checkBody is one limit command, or in All several. Their values are checked by the commands' own parser.
type checkBody struct {
	Key     *string     `json:"key"`
	Policy  *string     `json:"policy"`
	Limit   *string     `json:"limit"`
	Cost    json.Number `json:"cost"`
	Buckets json.Number `json:"buckets"`
	TZ      *string     `json:"tz"`
	From    *string     `json:"from"`

	All    []checkBody `json:"all"`
	ID     *string     `json:"id"`
	Peek   bool        `json:"peek"`
	Force  bool        `json:"force"`
	Refund bool        `json:"refund"`
	Clear  bool        `json:"clear"`
}

// parseCheck returns the arguments of the limit commands that a body stands for.
func parseCheck(text []byte) (args [][]byte, err error) {
	var body checkBody
	if err := body.decode(text); err != nil {
		return nil, err
	}
	args = make([][]byte, 0, 8)
	switch {
	case body.All == nil:
		return body.appendCommand(args)
	case len(body.All) == 0 || len(body.All) > limiter.MaxTerms:
		return nil, fmt.Errorf(`"all" takes 1 to %d limits`, limiter.MaxTerms)
	case cmp.Or(body.Key, body.Policy, body.Limit, body.TZ, body.From) != nil || body.Cost != "" || body.Buckets != "":
		return nil, errors.New(`only "id", "peek", "force", "refund" and "clear" can stand beside "all"; put the other fields in its entries`)
	}
	for i, entry := range body.All {
		if i > 0 {
			args = append(args, []byte("AND"))
		}
		entry.ID = cmp.Or(entry.ID, body.ID)
		if args, err = entry.appendCommand(args); err != nil {
			return nil, fmt.Errorf(`entry %d of "all": %w`, i+1, err)
		}
	}
	return body.appendAction(args), nil
}

// bodyOptions is as lenient about names as encoding/json. Bad UTF-8 and half a surrogate pair stay errors, since replacing
// them would give different keys one state.
var bodyOptions = jsonv2.JoinOptions(jsonv2.RejectUnknownMembers(true), jsonv2.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true))

func (b *checkBody) decode(text []byte) error {
	err := jsonv2.Unmarshal(text, b, bodyOptions)
	wrong, isJSON := errors.AsType[*jsonv2.SemanticError](err)
	switch {
	case err == nil:
		return nil
	case len(bytes.TrimSpace(text)) == 0:
		return errors.New("the body is empty; send JSON such as " + exampleBody)
	case !isJSON:
		return fmt.Errorf("invalid body: %.200s; send one JSON object, such as %s", strings.TrimPrefix(err.Error(), "jsontext: "), exampleBody)
	case errors.Is(err, jsonv2.ErrUnknownName):
		return fmt.Errorf("invalid body: unknown field %.200q; send JSON such as %s", wrong.JSONPointer.LastToken(), exampleBody)
	}
	return fmt.Errorf("%.200q must be %s", cmp.Or(wrong.JSONPointer.LastToken(), "the body"), jsonKinds[wrong.GoType])
}

// jsonKinds names the types of checkBody for error messages.
var jsonKinds = map[reflect.Type]string{
	reflect.TypeFor[json.Number](): "a number",
	reflect.TypeFor[string]():      "a string",
	reflect.TypeFor[bool]():        "true or false",
	reflect.TypeFor[[]checkBody](): "an array",
	reflect.TypeFor[checkBody]():   "an object",
}

func (b *checkBody) appendCommand(args [][]byte) ([][]byte, error) {
	switch {
	case b.All != nil:
		return nil, errors.New(`"all" cannot be nested`)
	case b.Key == nil:
		return nil, errors.New(`"key" is missing, as in ` + exampleBody)
	case (b.Policy == nil) == (b.Limit == nil):
		return nil, errors.New(`give either "policy", such as "api", or "limit", such as "THROTTLE 10 1"`)
	case b.Policy != nil:
		args = append(args, limitWord, []byte(*b.Key), []byte(*b.Policy))
	default:
		// The limit must be whole by itself, or it would take the options below for its values.
		words := bytes.Fields([]byte(*b.Limit))
		limits, err := limiter.ParseLimits(words)
		if err != nil {
			return nil, err
		}
		if len(limits) > 1 {
			return nil, errors.New(`"limit" takes one limit; send several as {"all":[...]}`)
		}
		args = append(args, words[0], []byte(*b.Key))
		args = append(args, words[1:]...)
	}
	args = appendOption(args, "COST", given(b.Cost))
	args = appendOption(args, "BUCKETS", given(b.Buckets))
	args = appendOption(args, "TZ", b.TZ)
	args = appendOption(args, "FROM", b.From)
	args = appendOption(args, "ID", b.ID)
	return b.appendAction(args), nil
}

func appendOption(args [][]byte, word string, value *string) [][]byte {
	if value == nil {
		return args
	}
	return append(args, []byte(word), []byte(*value))
}

func given(n json.Number) *string {
	if n == "" {
		return nil
	}
	return new(n.String())
}

func (b *checkBody) appendAction(args [][]byte) [][]byte {
	for _, action := range [...]struct {
		word string
		set  bool
	}{{"PEEK", b.Peek}, {"FORCE", b.Force}, {"REFUND", b.Refund}, {"CLEAR", b.Clear}} {
		if action.set {
			args = append(args, []byte(action.word))
		}
	}
	return args
}
