// Package link has the former names of package rpc.
package link

import "limitd/replication/rpc"

// The former names.
type (
	Security = rpc.Security
	Charge   = rpc.Charge
)

// Small is rpc.Small, and Format that of Raft's entries.
const (
	Small  = rpc.Small
	Format = 1
)
