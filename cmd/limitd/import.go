package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"net"
	"os"
	"strings"

	"limitd/cmd/limitd/importer"
)

// importKeys copies a Redis into the limitd at --listen. The URL comes before or after the flags.
func importKeys(args []string) error {
	var source string
	if last := len(args) - 1; last >= 0 && !strings.HasPrefix(args[0], "-") {
		source, args = args[0], args[1:]
	} else if last >= 0 && strings.Contains(args[last], "://") {
		source, args = args[last], args[:last]
	}
	config := importer.Config{Out: os.Stdout, Progress: os.Stderr}
	return withOptions(args, func(o *options) (err error) {
		if config.Source, config.DB, err = importer.ParseURL(source); err != nil {
			return usageError{err}
		}
		config.Target.Addr = o.listen
		if config.Target.Password, err = o.password.read(); err != nil {
			return err
		}
		if config.Target.TLS, err = o.ownServerTLS(); err != nil {
			return err
		}
		return importer.Run(config)
	}, func(flags *flag.FlagSet) {
		flags.StringVar(&config.Match, "match", "*", "import only the keys that match this `glob`")
		flags.BoolVar(&config.Replace, "replace", false, "import over the values that limitd has, except native limits")
	})
}

// ownServerTLS returns nil if TLS is off. It trusts --tls-cert itself, since --listen need not be a name in
// it, and any certificate for --listen's host that --tls-ca or the system's authorities signed.
func (o *options) ownServerTLS() (*tls.Config, error) {
	server, own, err := o.serverTLS()
	if server == nil || err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(o.listen)
	verify := func(state tls.ConnectionState) error {
		peer := state.PeerCertificates[0]
		if peer.Equal(own.current.Load().Leaf) {
			return nil
		}
		intermediates := x509.NewCertPool()
		for _, cert := range state.PeerCertificates[1:] {
			intermediates.AddCert(cert)
		}
		if _, err := peer.Verify(x509.VerifyOptions{Roots: server.ClientCAs, Intermediates: intermediates}); err != nil {
			return err
		}
		return peer.VerifyHostname(host)
	}
	return &tls.Config{ServerName: host, InsecureSkipVerify: true, VerifyConnection: verify}, err
}
