package engine_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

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

// A codeError is a client's own error for an HTTP answer.
type codeError int

func (codeError) Error() string     { return "request failed" }
func (e codeError) StatusCode() int { return int(e) }

// A slowError has a status code, and also says that it is a timeout.
type slowError struct{ codeError }

func (slowError) Timeout() bool { return true }

func TestReasons(t *testing.T) {
	var n int
	failed := func(reason engine.Reason) engine.Verdict {
		return engine.Verdict{Status: engine.StatusError, Reason: reason}
	}
	limit := &engine.HTTPError{StatusCode: 429, RetryAfter: time.Second}
	for want, errs := range map[engine.Verdict][]error{
		failed(engine.ReasonNone): {io.EOF, &url.Error{Op: "parse", Err: io.EOF}, codeError(7)},
		failed(engine.ReasonNetwork): {
			&net.DNSError{IsNotFound: true}, &url.Error{Op: "Get", Err: io.EOF}, io.ErrUnexpectedEOF,
			&tls.CertificateVerificationError{Err: io.EOF}, &net.OpError{Op: "read", Err: syscall.ECONNRESET},
			fmt.Errorf("dialing: %w", syscall.ECONNREFUSED), x509.UnknownAuthorityError{},
		},
		failed(engine.ReasonParse): {json.Unmarshal([]byte("<"), &n), json.Unmarshal([]byte("[]"), &n), xml.Unmarshal([]byte("<a"), &n)},
		failed(engine.ReasonAuth):  {&url.Error{Op: "Get", Err: engine.WithReason(io.ErrUnexpectedEOF, engine.ReasonAuth)}},

		{Status: engine.StatusTimeout, Reason: engine.ReasonNetwork}:   {&url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}}},
		{Status: engine.StatusTimeout, Reason: engine.ReasonLate}:      {engine.ErrLate},
		{Status: engine.StatusTimeout}:                                 {&url.Error{Op: "Get", Err: context.DeadlineExceeded}},
		{Status: engine.StatusCanceled}:                                {&url.Error{Op: "Get", Err: context.Canceled}, engine.WithReason(context.Canceled, engine.ReasonParse)},
		{Status: engine.StatusRateLimited, Reason: engine.ReasonQuota}: {engine.WithReason(io.EOF, engine.ReasonQuota)},
		{Status: engine.StatusTimeout, HTTPStatus: 500}:                {slowError{500}},
		{Status: engine.StatusRateLimited, HTTPStatus: 429}:            {fmt.Errorf("searching: %w", codeError(429))},
		{Status: engine.StatusRateLimited, HTTPStatus: 429, RetryAfter: time.Second}: {
			limit, errors.Join(&engine.HTTPError{StatusCode: 500}, limit), errors.Join(engine.ErrRateLimited, limit), errors.Join(engine.ErrRefused, limit),
		},
	} {
		for _, err := range errs {
			if got := engine.Judge(err); got != want {
				t.Errorf("Judge(%v) = %+v, want %+v", err, got, want)
			}
		}
	}
}

func TestWithReasonKeepsTheError(t *testing.T) {
	err := engine.WithReason(io.EOF, engine.ReasonCaptcha)
	if !errors.Is(err, io.EOF) || !errors.Is(err, engine.ErrBlocked) || err.Error() != "EOF" || engine.WithReason(nil, engine.ReasonAuth) != nil {
		t.Errorf("got %v", err)
	}
}

func TestRefusalGivesWayToAFailure(t *testing.T) {
	suspended := &engine.RefusedError{Cause: engine.CauseSuspended}
	for want, errs := range map[bool][]error{
		true: {
			suspended, errors.Join(suspended, engine.ErrRefused), errors.Join(suspended, context.Canceled),
			fmt.Errorf("breaker: %w: %w", engine.ErrRefused, io.EOF), fmt.Errorf("%w: %w", suspended, context.DeadlineExceeded),
		},
		false: {
			nil, io.EOF, engine.ErrShed, errors.Join(suspended, io.EOF), fmt.Errorf("x: %w", errors.Join(io.EOF, suspended)),
			fmt.Errorf("primary: %w; fallback: %w", engine.ErrRefused, io.EOF),
		},
	} {
		for _, err := range errs {
			if engine.IsRefusal(err) != want {
				t.Errorf("IsRefusal(%v) = %v", err, !want)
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

func ExampleWithReason() {
	search := func(query string) (*regexp.Regexp, error) {
		pattern, err := regexp.Compile(query)
		if err != nil {
			return nil, engine.WithReason(err, engine.ReasonBadRequest)
		}
		return pattern, nil
	}

	_, err := search("a(")
	fmt.Println(engine.Judge(err).Reason)
	// Output: bad_request
}
