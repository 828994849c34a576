package web

import (
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
)

// A plain request is what proxies send to the gate: HTTP/1.1 with no body, on a connection that
// stays open. Only such requests are served in a lane.

func isPlain(r *http.Request) bool {
	return r.Proto == "HTTP/1.1" && !r.Close && r.ContentLength == 0 && r.Header["Expect"] == nil && strings.HasPrefix(r.URL.Path, gatePath)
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
	if version != "HTTP/1.1" || method == "" || method == http.MethodConnect || !nameBytes.spells(method) || !strings.HasPrefix(target, gatePath) {
		return false
	}
	var err error
	if r.URL, err = url.ParseRequestURI(target); err != nil {
		return false
	}
	r.Method, r.Host, r.values = method, "", r.values[:0]
	clear(r.Header)
	for field := range strings.SplitSeq(fields, "\r\n") {
		name, value, found := strings.Cut(field, ":")
		if !found || name == "" || !nameBytes.spells(name) || !valueBytes.spells(value) ||
			!r.add(textproto.CanonicalMIMEHeaderKey(name), textproto.TrimString(value)) {
			return false
		}
	}
	return r.Host != ""
}

func (r *plainRequest) add(name, value string) (plain bool) {
	switch {
	case name == "Host":
		plain, r.Host = r.Host == "" && value != "" && hostBytes.spells(value), value
		return plain
	case name == "Transfer-Encoding", name == "Expect", name == "Content-Length" && value != "0",
		name == "Connection" && !strings.EqualFold(value, "keep-alive"):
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
