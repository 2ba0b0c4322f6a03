// Package resend tells whether a query can be sent more than once, and readies it.
package resend

import (
	"errors"
	"io"
	"net/http"
	"reflect"
)

// ErrOneShot explains why a query was not sent again.
var ErrOneShot = errors.New("the query holds an io.Reader, which can be sent only once")

var (
	noBody      = reflect.ValueOf(http.NoBody)
	readerType  = reflect.TypeFor[io.Reader]()
	requestType = reflect.TypeFor[*http.Request]()
)

// OneShot reports whether sending query used it up. An empty body in its place
// would, to OpenSearch, ask for every document.
func OneShot[Q any](query Q) bool {
	return rewindable(query) == nil && holdsReader(reflect.ValueOf(&query).Elem(), make(map[reference]bool))
}

// rewindable returns query if it is a request that can make its body again.
func rewindable[Q any](query Q) *http.Request {
	if req, ok := any(query).(*http.Request); ok && req != nil && req.GetBody != nil {
		return req
	}
	return nil
}

// Rewind returns query, with a fresh body if it is a request. It must then be
// sent, since only that closes the body.
func Rewind[Q any](query Q) (Q, error) {
	req := rewindable(query)
	if req == nil {
		return query, nil
	}
	body, err := req.GetBody()
	if err != nil {
		return query, err
	}
	req = req.Clone(req.Context())
	req.Body = body
	return any(req).(Q), nil
}

// A reference identifies what a pointer, map or slice leads to.
type reference struct {
	typ     reflect.Type
	address uintptr
}

// holdsReader looks for an io.Reader in v. It checks unexported fields, but
// follows them only to a request: others may lead into a client or a cache in use.
func holdsReader(v reflect.Value, seen map[reference]bool) bool {
	switch v.Kind() {
	case reflect.Invalid:
		return false
	case reflect.Interface:
		return holdsReader(v.Elem(), seen)
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Func, reflect.Chan:
		if v.IsNil() {
			return false
		}
	}
	if t := v.Type(); t.Implements(readerType) || reflect.PointerTo(t).Implements(readerType) {
		return !v.Equal(noBody)
	}
	if kind := v.Kind(); kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice {
		ref := reference{v.Type(), v.Pointer()}
		if !v.CanInterface() && ref.typ != requestType || seen[ref] {
			return false
		}
		seen[ref] = true
	}
	switch v.Kind() {
	case reflect.Pointer:
		return holdsReader(v.Elem(), seen)
	case reflect.Struct:
		for _, field := range v.Fields() {
			if holdsReader(field, seen) {
				return true
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if v.Type().Elem().Kind() <= reflect.Complex128 { // bytes or a vector, however long
			return false
		}
		for _, element := range v.Seq2() {
			if holdsReader(element, seen) {
				return true
			}
		}
	}
	return false
}
