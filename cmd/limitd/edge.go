package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"

	"limitd/replication/edge"
	"limitd/replication/rpc"
)

// edgeMemory bounds an edge's default cap. It shares its machine with the application, and all that fits can be reported in seconds.
const edgeMemory = 256 << 20

// edgeOptions is the flags of edge mode.
type edgeOptions struct {
	upstream []string
	fallback edge.Fallback
	password secret
	tls      bool
}

func (e *edgeOptions) define(flags *flag.FlagSet) {
	flags.Func("upstream", "the RESP `addresses` of a central limitd, with commas; turns edge mode on", addressList(&e.upstream))
	flags.Var(&e.fallback, "upstream-down", "the `choice` without the upstream: local, allow or deny")
	e.password.define(flags, "upstream-password", "of the upstream, if it is not this edge's own")
	flags.BoolVar(&e.tls, "upstream-tls", false, "reach the upstream over TLS, also without --tls-cert")
}

func (o *options) checkEdge() error {
	switch e := &o.edge; {
	case e.upstream == nil && (e.fallback != edge.Local || e.password.value+e.password.file != "" || e.tls):
		return errors.New("--upstream-down, --upstream-password and --upstream-tls need --upstream")
	case e.upstream == nil:
	case o.peering.listen != "" || o.peering.primary != "":
		return errors.New("an edge cannot be a replica or a cluster's node; give --upstream alone")
	case o.dataDir != "":
		return errors.New("an edge keeps nothing on disk; give --data-dir to its upstream")
	case o.PolicyFile != "":
		return errors.New("an edge follows its upstream's policies; give --policies to that")
	}
	return nil
}

func (o *options) edgeConfig() (*edge.Config, error) {
	password, err := o.edge.password.read()
	if err != nil {
		return nil, err
	}
	own := o.Passwords
	security := rpc.Security{Secret: cmp.Or(password, own.Admin, own.User)}
	if o.TLS != nil || o.edge.tls {
		security.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		security.TLS.RootCAs, err = o.authorities()
	}
	return &edge.Config{
		Addresses: o.edge.upstream, Dial: security.Connect, Security: security,
		Admin: password == "" && own.Admin != "", Fallback: o.edge.fallback,
	}, err
}
