package flight

import (
	"io"
	"net/http"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/resend"
)

// ownCopy returns the query for one call. An adapter writes its address and its key
// into an [*http.Request], so each gets a clone, with a fresh body after the first.
func ownCopy[Q any](query Q, first bool) (Q, error) {
	req, ok := any(query).(*http.Request)
	switch {
	case !ok || req == nil:
		return query, nil
	case first || req.GetBody == nil:
		return any(req.Clone(req.Context())).(Q), nil
	}
	return resend.Rewind(query)
}

// discard closes an answer that the caller will never see.
func discard[R any](result R) {
	defer func() { _ = recover() }() // the zero value that came with an error may panic
	if arg.IsNil(result) {
		return
	}
	switch r := any(result).(type) {
	case *http.Response:
		r.Body.Close()
	case io.Closer:
		r.Close()
	case interface{ Close() }:
		r.Close()
	}
}
