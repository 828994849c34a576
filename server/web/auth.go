package web

import (
	"net/http"
	"strings"

	"github.com/valyala/fasthttp"

	"limitd/server/node"
)

// password returns what a request offers. limitd's own header comes first, since behind a proxy
// Authorization is the end user's. Basic's user name is ignored.
func password(header *fasthttp.RequestHeader) []byte {
	if own := header.PeekAll("X-Limitd-Password"); len(own) > 0 {
		return own[0]
	}
	authorization := string(header.Peek("Authorization"))
	if _, basic, ok := (&http.Request{Header: http.Header{"Authorization": {authorization}}}).BasicAuth(); ok {
		return []byte(basic)
	}
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return []byte(strings.TrimLeft(token, " "))
	}
	return nil
}

// hasRole says whether a request may do what role may.
func (s *Server) hasRole(r *fasthttp.RequestCtx, role node.Role) bool {
	if s.anonymous >= role {
		return true
	}
	given := password(&r.Request.Header)
	return s.node.Passwords.Grants("default", given) >= role || s.node.Passwords.Grants("admin", given) >= role
}

// askForPassword does not offer Basic, which would make an end user's browser prompt.
func askForPassword(r *fasthttp.RequestCtx) outcome {
	r.Response.Header.Set("WWW-Authenticate", `Bearer realm="limitd"`)
	return unauthorized.reply(r, "the password is missing or wrong; send it in X-Limitd-Password, or in Authorization as Bearer or Basic")
}
