package policy

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// GateKey is what the HTTP gate limits by.
type GateKey uint8

// The choices.
const (
	ByAddress GateKey = iota
	ByHeader
	Globally
)

// Gate is how a policy behaves behind a proxy.
type Gate struct {
	Key GateKey
	// Header names the request header for ByHeader.
	Header string
	// Status is the HTTP status of a denial.
	Status int
	// DenyOnError says to deny a request that cannot be decided.
	DenyOnError bool
}

var defaultGate = Gate{Status: http.StatusTooManyRequests}

// Gate returns what the file says about a policy's gate, or the defaults. It takes no lock.
func (r *Registry) Gate(name string) Gate {
	if p := r.named(name); p != nil {
		return *p.gate.Load()
	}
	return defaultGate
}

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

func (g *Gate) setKey(text string) error {
	words := strings.Fields(text)
	switch {
	case strings.EqualFold(text, "ip"):
		g.Key = ByAddress
	case strings.EqualFold(text, "global"):
		g.Key = Globally
	case len(words) == 2 && strings.EqualFold(words[0], "header") && headerName.MatchString(words[1]):
		g.Key = ByHeader
		g.Header = http.CanonicalHeaderKey(words[1])
	default:
		return errors.New("invalid key " + quote(text) + ": use ip, global, or header and its name, such as header X-API-Key")
	}
	return nil
}

func (g *Gate) setStatus(text string) (err error) {
	g.Status, err = strconv.Atoi(text)
	if err != nil || g.Status < 400 || g.Status > 599 {
		return errors.New("invalid status " + quote(text) + ": use one from 400 to 599, such as 429, 503 or 403")
	}
	return nil
}

func (g *Gate) setOnError(text string) error {
	g.DenyOnError = strings.EqualFold(text, "deny")
	if !g.DenyOnError && !strings.EqualFold(text, "allow") {
		return errors.New("invalid on_error " + quote(text) + ": use allow or deny")
	}
	return nil
}
