package engine

import (
	"compress/flate"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/xml"
	"io"
	"net"
	"net/url"
	"syscall"
)

// errorReason knows the standard library's errors. It does not unwrap err.
//
//nolint:errorlint // the caller unwraps
func errorReason(err error) Reason {
	switch err := err.(type) {
	case *net.OpError, *net.DNSError, *tls.CertificateVerificationError, tls.RecordHeaderError, tls.AlertError,
		x509.UnknownAuthorityError, x509.HostnameError, x509.CertificateInvalidError:
		return ReasonNetwork
	case *url.Error:
		if err.Op != "parse" { // else it is from http.Client, which got no answer
			return ReasonNetwork
		}
	case *json.SyntaxError, *json.UnmarshalTypeError, *xml.SyntaxError, xml.UnmarshalError, flate.CorruptInputError:
		return ReasonParse
	}
	switch err {
	case io.ErrUnexpectedEOF, net.ErrClosed: // the first is how net/http reports a body cut short
		return ReasonNetwork
	case syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EPIPE:
		return ReasonNetwork
	case gzip.ErrHeader, gzip.ErrChecksum:
		return ReasonParse
	}
	return ReasonNone
}

// timeoutReason tells an engine that could not be reached from a slow one.
//
//nolint:errorlint // the caller unwraps
func timeoutReason(err error) Reason {
	op, isOp := err.(*net.OpError)
	if _, isDNS := err.(*net.DNSError); isDNS || isOp && op.Op == "dial" {
		return ReasonNetwork
	}
	return ReasonNone
}
