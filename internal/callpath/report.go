package callpath

import (
	"crypto/tls"
	"errors"
	"net"
	"reflect"
	"regexp"
	"syscall"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
)

// A Report is how a call ended.
type Report struct {
	Verdict engine.Verdict // StatusShed if the call was refused
	Latency time.Duration  // the engine's own, without any wait at the gate
	Outcome engine.Outcome // what describe said of the answer, if Described
	Record  *record.Record // where the call was counted; nil if no Wrap saw it

	Described bool
	Refused   bool // the call was never dispatched
	Chained   bool // the report is on one engine of a chain, which has counted its part
	Delivery  Delivery
}

// Refusal returns the report on a call that was never dispatched.
func Refusal() Report {
	return Report{Verdict: engine.Verdict{Status: engine.StatusShed}, Refused: true, Delivery: Unsent}
}

// A Delivery says how far a call got, which decides whether a provider bills it.
type Delivery uint8

// The deliveries.
const (
	Delivered Delivery = iota // the provider served the call, or may have
	Rejected                  // the provider answered with a 4xx, a 5xx or a gRPC error, and nothing else
	Unsent                    // the call never reached the provider
)

// Cost returns the credits that the provider bills for the call.
func (r *Report) Cost(estimate int64, billsFailures bool) int64 {
	switch {
	case r.Outcome.Credits != 0:
		return max(r.Outcome.Credits, 0)
	case r.Delivery == Unsent, r.Delivery == Rejected && !billsFailures:
		return 0
	}
	return estimate
}

// DeliveryOf returns how far a call got, by its verdict and its error alone.
func DeliveryOf(v engine.Verdict, err error) Delivery {
	switch {
	case v.HTTPStatus >= 400, v.Status != engine.StatusTimeout && v.Status != engine.StatusCanceled && rejectedByGRPC(err):
		return Rejected
	case v.Reason == engine.ReasonNetwork && neverConnected(err):
		return Unsent
	}
	return Delivered
}

// lostAnswer matches the errors that a gRPC client makes itself when an answer is too
// large, unreadable or cut off. Their codes are those of a server's own errors.
var lostAnswer = regexp.MustCompile(`larger than max|exceeds maximum size|decompress|unmarshal the received|` +
	`reading from server|transport is closing|closing transport|keepalive ping|RST_STREAM|without sending trailers`)

// rejectedByGRPC reports whether err wraps the gRPC status of a call that was not served.
// The status's type cannot be named without linking gRPC.
func rejectedByGRPC(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if reflect.ValueOf(err).MethodByName("GRPCStatus").IsValid() {
			return !lostAnswer.MatchString(err.Error())
		}
	}
	return false
}

// neverConnected reports whether err came before any request could be written.
func neverConnected(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return true
	}
	_, lookup := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	return lookup || certificate || errors.Is(err, syscall.ECONNREFUSED)
}

// A Permit is an [engine.Permit] that takes the whole report. Wrap calls Settle in
// place of Done.
type Permit interface {
	// Settle returns the credits that the call has taken from a declared quota.
	Settle(Report) (credits int64)
}

// NamedWait returns the wait that a rate limit named, up to the hour for which it is
// obeyed, or 0 if v is no such rate limit.
func NamedWait(v engine.Verdict) time.Duration {
	if v.Status != engine.StatusRateLimited {
		return 0
	}
	return min(max(v.RetryAfter, 0), time.Hour)
}

// BlamesAccount reports whether a failure is one that a single key can cause,
// while the engine serves other keys well. Some providers answer a dead key with
// 400 or 422, so a bad request is such a failure too.
func BlamesAccount(v engine.Verdict) bool {
	switch v.Reason {
	case engine.ReasonAuth, engine.ReasonQuota, engine.ReasonBadRequest:
		return true
	case engine.ReasonNone: // a 503 that names a wait is a rate limit, but the engine's
		return v.Status == engine.StatusBlocked || v.Status == engine.StatusRateLimited && v.HTTPStatus < 500
	}
	return false
}
