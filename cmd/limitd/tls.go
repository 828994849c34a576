package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
)

// certificate is the server's certificate, which can be read again while it serves.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

func (c *certificate) load() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert %s and --tls-key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current.Store(&pair)
	return nil
}

// reload reads the certificate again, unless c is nil. If that fails, the old one stays.
func (c *certificate) reload(log *slog.Logger) {
	if c == nil {
		return
	}
	if err := c.load(); err != nil {
		log.Error("the new certificate is refused; the old one stays", "cause", err)
	} else {
		log.Info("read the certificate")
	}
}

// authorities returns the contents of --tls-ca, or nil.
func (o *options) authorities() (*x509.CertPool, error) {
	if o.tlsCA == "" {
		return nil, nil
	}
	text, err := os.ReadFile(o.tlsCA)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", o.tlsCA)
	}
	return pool, nil
}

// serverTLS returns nils if TLS is off.
func (o *options) serverTLS() (*tls.Config, *certificate, error) {
	if o.tlsCert == "" {
		return nil, nil, nil
	}
	cert := &certificate{certFile: o.tlsCert, keyFile: o.tlsKey}
	if err := cert.load(); err != nil {
		return nil, nil, err
	}
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return cert.current.Load(), nil },
	}
	var err error
	config.ClientCAs, err = o.authorities()
	if config.ClientCAs != nil {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return config, cert, err
}
