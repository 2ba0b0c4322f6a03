// Package valkeyconn is the connection to Valkey: URLs, TLS, topologies, and
// pipelines of scripts.
package valkeyconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/valkey-io/valkey-go"
)

// A Conn is a client that connects on first use, so that nothing has to wait
// for Valkey at start. It is safe for concurrent use.
type Conn struct {
	option   valkey.ClientOption
	borrowed valkey.Client

	lock   chan struct{} // a mutex that a context can give up on
	client valkey.Client
	hangUp context.CancelFunc // closes client's sockets
}

// Open returns a Conn for a URL, without connecting.
func Open(url string) (*Conn, error) {
	option, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	return &Conn{option: option, lock: make(chan struct{}, 1)}, nil
}

// Borrow returns a Conn that uses the caller's client, and never closes it.
func Borrow(client valkey.Client) *Conn { return &Conn{borrowed: client} }

// Client returns the client, and connects first if there is none.
func (c *Conn) Client(ctx context.Context) (valkey.Client, error) {
	if c.borrowed != nil {
		return c.borrowed, nil
	}
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.client != nil {
		return c.client, nil
	}

	// valkey.NewClient takes no context, so hanging up is how to interrupt it.
	line, hangUp := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, hangUp)
	option := c.option
	option.DialCtxFn = c.dialer(line)
	client, err := connect(ctx, option)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		hangUp()
		if client != nil {
			client.Close()
		}
		return nil, fmt.Errorf("connecting to Valkey at %s: %w", c.option.InitAddress[0], err)
	}
	c.client, c.hangUp = client, hangUp
	return client, nil
}

// connect asks a lone address what it is. valkey-go's own guess takes miniredis
// for a cluster, and leaves a goroutine behind for any other server.
func connect(ctx context.Context, option valkey.ClientOption) (valkey.Client, error) {
	option.ForceSingleClient = len(option.InitAddress) == 1
	client, err := valkey.NewClient(option)
	if err != nil || client.Mode() != valkey.ClientModeStandalone {
		return client, err
	}
	hello, err := client.Do(ctx, client.B().Hello().Build()).AsMap()
	if _, refused := valkey.IsValkeyErr(err); err != nil && !refused {
		return client, err
	}
	switch mode, _ := new(hello["mode"]).ToString(); mode {
	case "cluster":
		client.Close()
		option.ForceSingleClient = false
		return valkey.NewClient(option)
	case "sentinel":
		return client, errors.New("this is a sentinel; add ?master_set=NAME to the URL")
	default:
		return client, nil
	}
}

// Close disconnects at once, even from a server that hangs. A later call to
// Client connects again.
func (c *Conn) Close() {
	if c.borrowed != nil {
		return
	}
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.client != nil {
		c.hangUp()
		c.client.Close()
		c.client = nil
	}
}

type dialFunc = func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error)

// dialer returns a dial function whose sockets close when line ends.
func (c *Conn) dialer(line context.Context) dialFunc {
	return func(ctx context.Context, addr string, d *net.Dialer, config *tls.Config) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(line, cancel)()
		var conn net.Conn
		var err error
		switch {
		case c.option.DialCtxFn != nil: // a Unix socket
			conn, err = c.option.DialCtxFn(ctx, addr, d, config)
		case config != nil:
			conn, err = (&tls.Dialer{NetDialer: d, Config: config}).DialContext(ctx, "tcp", addr)
		default:
			conn, err = d.DialContext(ctx, "tcp", addr)
		}
		if err != nil {
			return nil, err
		}
		return &socket{conn, context.AfterFunc(line, func() { _ = conn.Close() })}, nil
	}
}

type socket struct {
	net.Conn
	release func() bool
}

func (s *socket) Close() error {
	s.release()
	return s.Conn.Close()
}
