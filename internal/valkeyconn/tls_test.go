package valkeyconn_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// certify returns the lines that make a server take TLS at addr, with a new
// self-signed certificate for host, which it adds to roots.
func certify(t *testing.T, roots *x509.CertPool, addr, host string, validFor time.Duration) []string {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	cert := &x509.Certificate{NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(validFor), DNSNames: []string{host}}
	cert.Subject.CommonName = addr
	if ip := net.ParseIP(host); ip != nil {
		cert.DNSNames, cert.IPAddresses = nil, []net.IP{ip}
	}
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, cert, cert, public, private))})
	roots.AppendCertsFromPEM(both)
	both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})...)
	file := filepath.Join(t.TempDir(), "tls.pem")
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"tls-port " + valkeytest.Port(addr), "tls-cert-file " + file, "tls-key-file " + file, "tls-auth-clients no"}
}

// The URL names the sentinel as localhost, and the sentinel names the primary
// by its IP address.
func TestCertificateMayNameTheNodeOrTheURLsHost(t *testing.T) {
	t.Parallel()
	for primaryName, trusted := range map[string]bool{"127.0.0.1": true, "localhost": true, "other.test": false} {
		roots, primary, sentinel := x509.NewCertPool(), valkeytest.FreeAddr(t), valkeytest.FreeAddr(t)
		valkeytest.Start(t, certify(t, roots, primary, primaryName, time.Hour)...)
		valkeytest.New(t, append(certify(t, roots, sentinel, "localhost", time.Hour),
			"sentinel monitor stats 127.0.0.1 "+valkeytest.Port(primary)+" 1")...).Start("--sentinel")

		conn := open(t, "valkeys://localhost:"+valkeytest.Port(sentinel)+"?master_set=stats")
		conn.Trust(roots)
		if err := ping(t.Context(), conn); (err == nil) != trusted || err != nil && !strings.Contains(err.Error(), "announce") {
			t.Errorf("with the primary's certificate for %s: %v", primaryName, err)
		}
	}
}

func TestCertificateErrorSaysWhatToDo(t *testing.T) {
	t.Parallel()
	for advice, c := range map[string]struct {
		host     string
		validFor time.Duration
		known    bool
	}{
		"SSL_CERT_FILE": {"127.0.0.1", time.Hour, false},
		"use a name":    {"other.test", time.Hour, true},
		"renew it":      {"127.0.0.1", -time.Hour, true},
	} {
		roots, addr := x509.NewCertPool(), valkeytest.FreeAddr(t)
		valkeytest.Start(t, certify(t, roots, addr, c.host, c.validFor)...)
		conn := open(t, "redis://"+addr+"?ssl=true")
		if c.known {
			conn.Trust(roots)
		}
		if err := ping(t.Context(), conn); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want the advice %q", err, advice)
		}
		if err := ping(t.Context(), open(t, "redis://"+addr+"?ssl=true&skip_verify=true")); err != nil {
			t.Error(err)
		}
	}
}
