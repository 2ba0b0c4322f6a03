package valkeyconn

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/valkey-io/valkey-go"
)

func TestSocketThatConnectsDuringAHangUpIsClosed(t *testing.T) {
	life, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	near, far := net.Pipe()
	c := Conn{option: valkey.ClientOption{DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
		hangUp()
		return near, nil
	}}}
	if _, err := c.dialer(life)(t.Context(), "", nil, nil); err != nil {
		t.Fatal(err)
	}
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the far end got %v", err)
	}
}
