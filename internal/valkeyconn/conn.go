// Package valkeyconn is the connection to Valkey: URLs, TLS, topologies, and
// pipelines of scripts.
package valkeyconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"
)

// A Conn is a client that connects on first use, so that nothing has to wait
// for Valkey at start. It is safe for concurrent use.
type Conn struct {
	option   valkey.ClientOption
	borrowed valkey.Client
	owner    *Conn // whose connection this one uses; see Share

	lock chan struct{} // a mutex that a context can give up on
	link *link         // nil while there is none

	reached atomic.Bool
}

// Reached reports whether a server has sent anything, which tells a distant one from
// one that hangs while the first connection is made. It is false for a borrowed client.
func (c *Conn) Reached() bool { return cmp.Or(c.owner, c).reached.Load() }

// A link is a client that can be closed at once, even if its server hangs.
type link struct {
	client valkey.Client
	hangUp context.CancelFunc // closes client's sockets
}

func (l *link) close() {
	l.hangUp()
	if l.client != nil {
		l.client.Close()
	}
}

// Open returns a Conn for a URL, without connecting.
func Open(url string) (*Conn, error) {
	option, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	return &Conn{option: option, lock: make(chan struct{}, 1)}, nil
}

// Client returns the client, and connects first if there is none.
func (c *Conn) Client(ctx context.Context) (valkey.Client, error) {
	if c.owner != nil {
		return c.owner.Client(ctx)
	}
	if c.borrowed != nil {
		return c.borrowed, nil
	}
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.link == nil {
		var err error
		if c.link, err = c.dialFirst(ctx); err != nil {
			return nil, fmt.Errorf("connecting to Valkey at %s: %w", strings.Join(c.option.InitAddress, ", "), err)
		}
	}
	return redactingClient{c.link.client}, nil
}

// dialFirst starts from every sentinel at once, and keeps the first link that
// works. valkey-go asks them in turn, so one that hangs would use up the time
// of every caller. It already asks a cluster's nodes concurrently.
func (c *Conn) dialFirst(ctx context.Context) (*link, error) {
	addrs := c.option.InitAddress
	if c.option.Sentinel.MasterSet == "" {
		return c.dial(ctx, addrs)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		link *link
		err  error
	}
	attempts := make(chan attempt)
	for i := range addrs {
		go func() {
			l, err := c.dial(ctx, slices.Concat(addrs[i:], addrs[:i]))
			attempts <- attempt{l, err}
		}()
	}
	var first *link
	var err error
	for range addrs {
		switch a := <-attempts; {
		case a.err != nil:
			// A server's answer, such as a wrong password, says more than a silence.
			if _, silent := errors.AsType[net.Error](err); err == nil || silent {
				err = a.err
			}
		case first != nil:
			a.link.close()
		default:
			first = a.link
			cancel()
		}
	}
	if first != nil {
		return first, nil
	}
	return nil, err
}

func (c *Conn) dial(ctx context.Context, addrs []string) (*link, error) {
	// valkey.NewClient takes no context, so hanging up is how to interrupt it.
	life, hangUp := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, hangUp)
	option := c.option
	option.InitAddress, option.DialCtxFn = addrs, c.dialer(life)
	client, err := connect(ctx, option)
	if !stop() {
		err = ctx.Err()
	}
	l := &link{client, hangUp}
	if err != nil {
		l.close()
		return nil, redact(err)
	}
	return l, nil
}

// connect asks a lone address whether it is a cluster's node. valkey-go's own guess
// takes miniredis for a cluster, and leaves a goroutine behind for any other server.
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
	if c.borrowed != nil || c.owner != nil {
		return
	}
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.link != nil {
		c.link.close()
		c.link = nil
	}
}
