package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

func TestClassify(t *testing.T) {
	wrap := func(err error) error { return fmt.Errorf("searching: %w", err) }
	netTimeout := &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
	for want, errs := range map[engine.Status][]error{
		engine.StatusOK:          {nil},
		engine.StatusError:       {io.EOF, &url.Error{Err: io.EOF}, &net.DNSError{IsNotFound: true}, errors.Join(io.EOF, io.ErrClosedPipe)},
		engine.StatusRateLimited: {engine.ErrRateLimited, wrap(engine.ErrRateLimited), errors.Join(context.DeadlineExceeded, engine.ErrRateLimited)},
		engine.StatusBlocked:     {wrap(engine.ErrBlocked), errors.Join(io.EOF, engine.ErrBlocked)},
		engine.StatusCanceled:    {context.Canceled, &url.Error{Err: context.Canceled}},
		engine.StatusShed:        {wrap(engine.ErrShed), wrap(engine.ErrRefused), errors.Join(context.Canceled, engine.ErrShed)},
		engine.StatusTimeout: {
			wrap(context.DeadlineExceeded), netTimeout, &net.DNSError{IsTimeout: true},
			&url.Error{Err: wrap(netTimeout)}, errors.Join(&url.Error{Err: io.EOF}, netTimeout),
		},
	} {
		for _, err := range errs {
			if got := engine.Classify(err); got != want {
				t.Errorf("Classify(%v) = %v, want %v", err, got, want)
			}
		}
	}
}

func TestStatusNames(t *testing.T) {
	var got []string
	for s := range engine.StatusShed + 2 {
		got = append(got, s.String())
	}
	if want := "[ok rate_limited blocked error timeout canceled shed Status(7)]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
