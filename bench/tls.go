//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// clientTLS trusts the servers' certificate. Its key exchange is one that every server has, so that all do the same work.
var clientTLS = &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool(), CurvePreferences: []tls.CurveID{tls.X25519}}

// identity is a PEM file with the servers' certificate and its key.
func (b *bench) identity() string { return filepath.Join(b.dir, "identity.pem") }

func (b *bench) makeIdentity() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	subject := &x509.Certificate{DNSNames: []string{clientTLS.ServerName}, NotBefore: time.Now(), NotAfter: time.Now().Add(24 * time.Hour)}
	certDER, certErr := x509.CreateCertificate(rand.Reader, subject, subject, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	clientTLS.RootCAs.AppendCertsFromPEM(text)
	return errors.Join(certErr, keyErr, os.WriteFile(b.identity(), text, 0o600))
}
