package valkeyconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
)

// configFor returns the TLS settings for one node. Its certificate may name
// either the node or the URL's first host, which base has as its ServerName:
// managed clusters announce IP addresses, and share one certificate.
func configFor(addr string, base *tls.Config) *tls.Config {
	config := base.Clone()
	host, _, _ := net.SplitHostPort(addr)
	if net.ParseIP(host) == nil { // only a name can be sent in the handshake
		config.ServerName = host
	}
	if !base.InsecureSkipVerify {
		// The built-in check takes one name, so verify stands in for it.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verify(state.PeerCertificates, base.RootCAs, host, base.ServerName)
		}
	}
	return config
}

// verify checks a server's chain as crypto/tls does, for either of two names,
// and says what to do about a failure.
func verify(chain []*x509.Certificate, roots *x509.CertPool, host, urlHost string) error {
	options := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if chain[0].VerifyHostname(urlHost) == nil {
		options.DNSName = urlHost
	}
	_, err := chain[0].Verify(options)
	if err == nil {
		return nil
	}
	advice := "set SSL_CERT_FILE to a PEM file with the authority that signed it"
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		advice = "use a name that it is valid for in the URL, and have clusters and sentinels announce such names"
	} else if _, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		advice = "renew it, or check this machine's clock"
	}
	return fmt.Errorf("cannot trust the certificate of %s: %w; %s (?skip_verify=true turns the check off)", host, err, advice)
}
