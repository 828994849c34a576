package importer

import (
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// AllDatabases stands for a database number that was not given.
const AllDatabases = -1

// ParseURL reads redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB]. Its errors do not quote the text,
// which may hold a password.
func ParseURL(text string) (server Server, db int, err error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || strings.ContainsAny(text, "?#") {
		return server, 0, errors.New("the source must be a URL such as redis://HOST:6379 or rediss://USER:PASSWORD@HOST:6379/0, " +
			"with no query; percent-encode any of / ? # % in a password")
	}
	server.Addr = u.Host
	if u.Port() == "" {
		server.Addr = net.JoinHostPort(u.Hostname(), "6379")
	}
	if password, ok := u.User.Password(); ok {
		server.User, server.Password = u.User.Username(), password
	} else {
		server.Password = u.User.Username() // as redis-cli reads it
	}
	if u.Scheme == "rediss" {
		server.TLS = &tls.Config{ServerName: u.Hostname()}
	}
	path := strings.TrimPrefix(u.Path, "/")
	if path == "" {
		return server, AllDatabases, nil
	}
	number, err := strconv.ParseUint(path, 10, 31)
	if err != nil {
		return server, 0, errors.New("the source's path must be a database number, as in redis://HOST:6379/0; percent-encode a / in a password")
	}
	return server, int(number), nil
}
