package web

import (
	"net/http"
	"strings"

	"limitd/server/node"
)

// password returns what a request offers. limitd's own header comes first, since behind a proxy
// Authorization is the end user's. Basic's user name is ignored.
func password(r *http.Request) string {
	if own := r.Header["X-Limitd-Password"]; len(own) > 0 {
		return own[0]
	}
	if _, basic, ok := r.BasicAuth(); ok {
		return basic
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimLeft(token, " ")
	}
	return ""
}

// hasRole says whether a request may do what role may.
func (s *Server) hasRole(r *http.Request, role node.Role) bool {
	if s.anonymous >= role {
		return true
	}
	given := []byte(password(r))
	return s.node.Passwords.Grants("default", given) >= role || s.node.Passwords.Grants("admin", given) >= role
}

// askForPassword does not offer Basic, which would make an end user's browser prompt.
func askForPassword(w http.ResponseWriter) outcome {
	w.Header().Set("WWW-Authenticate", `Bearer realm="limitd"`)
	return unauthorized.reply(w, "the password is missing or wrong; send it in X-Limitd-Password, or in Authorization as Bearer or Basic")
}
