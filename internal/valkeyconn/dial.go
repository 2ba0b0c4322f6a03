package valkeyconn

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"
)

// connect starts from every sentinel at once, and keeps the first client that
// works. valkey-go asks them in turn, so one that hangs would use up the time
// of every caller. It already asks a cluster's nodes concurrently.
func (l *link) connect(ctx context.Context) (*client, error) {
	addrs := l.option.InitAddress
	if l.option.Sentinel.MasterSet == "" {
		return l.connectTo(ctx, addrs)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var first atomic.Pointer[client]
	var attempts sync.WaitGroup
	errs := make([]error, len(addrs))
	for i := range addrs {
		attempts.Go(func() {
			switch c, err := l.connectTo(ctx, slices.Concat(addrs[i:], addrs[:i])); {
			case err != nil:
				errs[i] = err
			case first.CompareAndSwap(nil, c):
				cancel()
			default:
				c.close()
			}
		})
	}
	attempts.Wait()
	if c := first.Load(); c != nil {
		return c, nil
	}
	// A server's answer, such as a wrong password, says more than a silence.
	answer := slices.IndexFunc(errs, func(err error) bool { return !errors.As(err, new(net.Error)) })
	return nil, errs[max(answer, 0)]
}

func (l *link) connectTo(ctx context.Context, addrs []string) (*client, error) {
	// valkey.NewClient takes no context, so hanging up is how to interrupt it.
	life, hangUp := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, hangUp)
	option := l.option
	option.InitAddress = addrs
	option.DialCtxFn = func(ctx context.Context, addr string, d *net.Dialer, config *tls.Config) (net.Conn, error) {
		return l.dial(ctx, life, addr, d, config)
	}
	inner, err := newClient(ctx, option)
	if !stop() {
		err = ctx.Err()
	}
	c := &client{inner, hangUp}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// newClient asks a lone address whether it is a cluster's node. valkey-go's own guess
// takes miniredis for a cluster, and leaves a goroutine behind for any other server.
func newClient(ctx context.Context, option valkey.ClientOption) (valkey.Client, error) {
	option.ForceSingleClient = len(option.InitAddress) == 1
	c, err := valkey.NewClient(option)
	if err != nil || c.Mode() != valkey.ClientModeStandalone {
		return c, err
	}
	reply := c.Do(ctx, c.B().Hello().Build())
	hello, _ := reply.AsMap() // a server that refuses HELLO is taken for standalone
	switch mode, _ := new(hello["mode"]).ToString(); mode {
	case "cluster":
		c.Close()
		option.ForceSingleClient = false
		return valkey.NewClient(option)
	case "sentinel":
		return c, errors.New("this is a sentinel; add ?master_set=NAME to the URL")
	default:
		return c, reply.NonValkeyError()
	}
}

// dial returns a socket that closes when life ends.
func (l *link) dial(ctx, life context.Context, addr string, d *net.Dialer, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	var conn net.Conn
	var err error
	switch {
	case l.option.DialCtxFn != nil: // a Unix socket
		conn, err = l.option.DialCtxFn(ctx, addr, d, config)
	case config != nil:
		conn, err = (&tls.Dialer{NetDialer: d, Config: configFor(addr, config)}).DialContext(ctx, "tcp", addr)
	default:
		conn, err = d.DialContext(ctx, "tcp", addr)
	}
	if err != nil {
		return nil, err
	}
	return &socket{
		Conn: conn, release: context.AfterFunc(life, func() { _ = conn.Close() }), reached: &l.reached,
		maxSilence: l.option.ConnWriteTimeout, maySubscribe: l.option.Sentinel.MasterSet != "",
	}, nil
}
