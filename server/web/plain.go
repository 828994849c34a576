package web

import (
	"net/http"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
)

// A plain request is HTTP/1.1 on a connection that stays open: one to the gate with no body, as proxies
// send it, or a check with a short body of known length. Only such requests are served in a lane.

const maxPlainBody = 4 << 10

func isPlain(r *http.Request) bool {
	return r.Proto == "HTTP/1.1" && !r.Close && r.Header["Expect"] == nil && hasPlainTarget(r)
}

func hasPlainTarget(r *http.Request) bool {
	if r.ContentLength == 0 {
		return strings.HasPrefix(r.URL.Path, gatePath)
	}
	return r.Method == http.MethodPost && r.RequestURI == checkPath && r.ContentLength > 0 && r.ContentLength <= maxPlainBody
}

// byteSet is a class of characters.
type byteSet [256]bool

func newByteSet(has func(c byte) bool) (set byteSet) {
	for c := range set {
		set[c] = has(byte(c))
	}
	return set
}

func alphanumericOr(others string) byteSet {
	return newByteSet(func(c byte) bool { return c-'0' <= 9 || c|0x20-'a' < 26 || strings.IndexByte(others, c) >= 0 })
}

func (set *byteSet) spells(text string) bool {
	for i := range len(text) {
		if !set[text[i]] {
			return false
		}
	}
	return true
}

var (
	nameBytes  = alphanumericOr("-_")
	hostBytes  = alphanumericOr("-_.:[]")
	valueBytes = newByteSet(func(c byte) bool { return c >= ' ' && c != 0x7f })
)

// plainRequest is a request that is reused from one head to the next.
type plainRequest struct {
	http.Request
	values []string
}

// parse reads a head without its last two line breaks. It takes only the usual spelling of a plain
// request, and judges nothing else: whatever it returns false for is left to net/http.
func (r *plainRequest) parse(head string) bool {
	line, fields, _ := strings.Cut(head, "\r\n")
	method, line, _ := strings.Cut(line, " ")
	target, version, _ := strings.Cut(line, " ")
	if version != "HTTP/1.1" || method == "" || method == http.MethodConnect || !nameBytes.spells(method) || !strings.HasPrefix(target, "/v1/") {
		return false
	}
	var err error
	if r.URL, err = url.ParseRequestURI(target); err != nil {
		return false
	}
	r.Method, r.RequestURI, r.Host, r.ContentLength, r.values = method, target, "", 0, r.values[:0]
	clear(r.Header)
	for field := range strings.SplitSeq(fields, "\r\n") {
		name, value, found := strings.Cut(field, ":")
		if !found || name == "" || !nameBytes.spells(name) || !valueBytes.spells(value) ||
			!r.add(textproto.CanonicalMIMEHeaderKey(name), textproto.TrimString(value)) {
			return false
		}
	}
	if lengths := r.Header["Content-Length"]; lengths != nil {
		length, err := strconv.ParseUint(lengths[0], 10, 31)
		r.ContentLength = int64(length)
		if err != nil || len(lengths) > 1 {
			return false
		}
	}
	return r.Host != "" && hasPlainTarget(&r.Request)
}

func (r *plainRequest) add(name, value string) (plain bool) {
	switch {
	case name == "Host":
		plain, r.Host = r.Host == "" && value != "" && hostBytes.spells(value), value
		return plain
	case name == "Transfer-Encoding", name == "Expect", name == "Connection" && !strings.EqualFold(value, "keep-alive"):
		return false
	case r.Header[name] != nil:
		r.Header[name] = append(r.Header[name], value)
	default:
		r.values = append(r.values, value)
		n := len(r.values)
		r.Header[name] = r.values[n-1 : n : n]
	}
	return true
}
