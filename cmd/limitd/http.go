package main

import (
	"flag"

	"limitd/server/web"
)

func defineHTTPFlags(flags *flag.FlagSet, o *web.Options) {
	flags.IntVar(&o.MaxClients, "max-http-clients", 4096, "the `number` of HTTP connections allowed")
	flags.Func("trusted-proxies", "addresses or CIDR `ranges`, with commas, to skip in X-Forwarded-For", o.TrustedProxies.Add)
	flags.BoolVar(&o.OpenGate, "gate-no-auth", false, "serve /v1/gate without the password, for a proxy that cannot send it")
}
