// Package valkeyconn is the connection to Valkey: URLs, TLS, topologies, and
// pipelines of scripts.
package valkeyconn

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/semaphore"
)

// A Conn is a client that connects on first use, so that nothing has to wait
// for Valkey at start. It is safe for concurrent use.
type Conn struct {
	*link
	shared bool // the link is another Conn's to close
}

// A link is the state of a Conn and of those that share it.
type link struct {
	option  valkey.ClientOption
	reached atomic.Bool

	lock   *semaphore.Weighted // a mutex that a context can give up on
	client *client             // nil while disconnected
}

// Open returns a Conn for a URL, without connecting.
func Open(url string) (*Conn, error) {
	option, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	return &Conn{link: &link{option: option, lock: semaphore.NewWeighted(1)}}, nil
}

// Borrow returns a Conn that uses the caller's client, and never closes it.
func Borrow(borrowed valkey.Client) *Conn {
	return &Conn{link: &link{client: &client{Client: borrowed}, lock: semaphore.NewWeighted(1)}}
}

// Client returns the client, and connects first if there is none.
func (l *link) Client(ctx context.Context) (_ valkey.Client, err error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.lock.Release(1)
	if l.client == nil {
		if l.client, err = l.connect(ctx); err != nil {
			return nil, fmt.Errorf("connecting to Valkey at %s: %w", strings.Join(l.option.InitAddress, ", "), redact(err))
		}
	}
	return l.client, nil
}

// Reached reports whether a server has sent anything, which tells a distant one from
// one that hangs while the first connection is made. It is false for a borrowed client.
func (l *link) Reached() bool { return l.reached.Load() }

// Close disconnects at once, even from a server that hangs. A later call to
// Client connects again.
func (c *Conn) Close() {
	if !c.shared {
		c.disconnect()
	}
}

func (l *link) disconnect() {
	_ = l.lock.Acquire(context.Background(), 1)
	defer l.lock.Release(1)
	if l.client != nil && !l.client.isBorrowed() {
		l.client.close()
		l.client = nil
	}
}
