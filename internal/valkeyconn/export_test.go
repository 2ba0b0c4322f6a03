package valkeyconn

import "crypto/x509"

// Trust stands in for SSL_CERT_FILE, which a process reads only once.
func (c *Conn) Trust(roots *x509.CertPool) { c.option.TLSConfig.RootCAs = roots }
