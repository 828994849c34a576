package node

import (
	"crypto/sha256"
	"crypto/subtle"
)

// Role is what a client may do.
type Role uint8

// The roles.
const (
	// Unauthenticated has not given the password.
	Unauthenticated Role = iota
	User
	Admin
)

// Passwords holds the password of each role. An empty one is not set.
type Passwords struct{ User, Admin string }

// Grants returns the role that a user name and password prove.
func (p Passwords) Grants(user string, password []byte) Role {
	switch {
	case user == "admin" && p.Admin != "" && matches(p.Admin, password):
		return Admin
	case user != "default" || p.User != "" && !matches(p.User, password):
		return Unauthenticated
	case p.Admin == "":
		return Admin
	}
	return User
}

// Anonymous returns the role of a client that has given no password.
func (p Passwords) Anonymous() Role { return p.Grants("default", nil) }

// matches compares digests, so that its time tells nothing, not even the length.
func matches(want string, given []byte) bool {
	a, b := sha256.Sum256([]byte(want)), sha256.Sum256(given)
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
