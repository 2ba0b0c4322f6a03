package flight

import (
	"io"
	"net/http"
	"reflect"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/resend"
)

// plainData reports whether no value of type t can hold a reader or any other stream.
func plainData(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	if p := reflect.PointerTo(t); p.Implements(reflect.TypeFor[io.Reader]()) || p.Implements(reflect.TypeFor[io.Closer]()) {
		return false
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return false
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return plainData(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if !plainData(field.Type, seen) {
				return false
			}
		}
	}
	return true
}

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
