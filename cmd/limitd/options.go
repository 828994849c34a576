package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"limitd/cmd/limitd/app"
	"limitd/commands/admin"
	"limitd/server/web"
)

const usage = `limitd is a rate-limiter server that speaks the Redis protocol.

Usage:
  limitd [flags]       run the server
  limitd ping [flags]  exit 0 if the server with these flags is ready
  limitd check FILE    validate a policy file
  limitd import redis://HOST:PORT [--match GLOB] [--replace] [flags]
                       copy a Redis's keys into the server with these flags
  limitd version       print the version

Each flag is also an environment variable: --max-memory is LIMITD_MAX_MEMORY.

Flags:
`

// options is the flags and the environment. Those that need no further work go straight into the node's Config.
type options struct {
	app.Config
	listen, http, dataDir  string
	password, admin        secret
	noAuth                 bool
	tlsCert, tlsKey, tlsCA string
	peering                peerOptions
	edge                   edgeOptions
}

func (o *options) flagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("limitd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.listen, "listen", "127.0.0.1:6379", "the RESP `address`")
	flags.StringVar(&o.http, "http", "127.0.0.1:9379", "the HTTP `address`, or off")
	o.password.define(flags, "password", "that clients must give; needed for any address but loopback")
	o.admin.define(flags, "admin-password", "that alone may change policies and settings, flush or shut down")
	flags.BoolVar(&o.noAuth, "no-auth", false, "listen beyond loopback without a password")
	flags.StringVar(&o.tlsCert, "tls-cert", "", "a PEM certificate `file`; turns TLS on for every listener")
	flags.StringVar(&o.tlsKey, "tls-key", "", "the certificate's PEM key `file`")
	flags.StringVar(&o.tlsCA, "tls-ca", "", "a PEM `file` of the authorities that sign limitd's certificates")
	flags.Func("max-memory", "the memory cap, an `amount` such as 512mb or 2GiB (default 75% of the cgroup's or machine's, and on an edge at most 256mb)", func(text string) (err error) {
		o.Engine.MaxMemory, err = admin.ParseMaxMemory(text)
		return err
	})
	flags.Var(&o.Engine.WhenFull, "when-full", "the `choice` at the cap: refuse new keys, or evict those nearest to new")
	flags.IntVar(&o.MaxClients, "max-clients", 20_000, "the `number` of RESP connections allowed")
	flags.StringVar(&o.PolicyFile, "policies", "", "a YAML `file` of policies")
	flags.StringVar(&o.dataDir, "data-dir", "", "the `directory` for snapshots; without it nothing touches the disk")
	flags.DurationVar(&o.Snapshots.Interval, "snapshot-interval", 500*time.Millisecond, "the `time` from one snapshot to the next")
	flags.IntVar(&o.Web.MaxClients, "max-http-clients", 4096, "the `number` of HTTP connections allowed")
	flags.Func("trusted-proxies", "addresses or CIDR `ranges`, with commas, to skip in X-Forwarded-For", o.Web.TrustedProxies.Add)
	flags.BoolVar(&o.Web.OpenGate, "gate-no-auth", false, "serve /v1/gate without the password, for a proxy that cannot send it")
	o.peering.define(flags)
	o.edge.define(flags)
	return flags
}

func (o *options) check(args []string) error {
	switch {
	case len(args) > 0:
		return fmt.Errorf("unexpected argument %q (limitd --help lists the commands and flags)", args[0])
	case o.Snapshots.Interval < time.Millisecond:
		return errors.New("--snapshot-interval must be at least 1ms, such as 500ms")
	case o.MaxClients < 1:
		return errors.New("--max-clients must be at least 1")
	case o.Web.MaxClients < web.MinClients:
		return fmt.Errorf("--max-http-clients must be at least %d", web.MinClients)
	case (o.tlsCert == "") != (o.tlsKey == "") || o.tlsCA != "" && o.tlsCert == "" && !o.edge.tls:
		return errors.New("TLS needs both --tls-cert and --tls-key")
	}
	return nil
}

func printUsage(flags *flag.FlagSet) {
	fmt.Print(usage)
	flags.VisitAll(func(f *flag.Flag) {
		value, help := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" {
			help += " (default " + f.DefValue + ")"
		}
		fmt.Printf("  --%-28s  %s\n", f.Name+" "+strings.ToUpper(value), help)
	})
}

// measureMemory finds how much memory the process can have, and the default of --max-memory.
func (o *options) measureMemory() error {
	available, err := memlimit.FromSystem()
	if err != nil && o.Engine.MaxMemory == 0 {
		return fmt.Errorf("cannot tell how much memory there is; set --max-memory: %w", err)
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		available = min(available, limit)
	}
	byDefault := int64(available / 4 * 3)
	if o.edge.upstream != nil {
		byDefault = min(byDefault, edgeMemory)
	}
	o.Engine.Available = int64(available)
	o.Engine.MaxMemory = cmp.Or(o.Engine.MaxMemory, byDefault)
	return nil
}
