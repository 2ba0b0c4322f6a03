package overload

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"slices"
)

// streams reports whether a result of type t is read after Search has returned.
// It looks no deeper than t's own fields, so that the answer can be read off t's
// declaration. [Wrap] states the rule.
func streams(t reflect.Type) bool {
	types := layers(t)
	if t.Kind() == reflect.Interface || slices.ContainsFunc(types, isStream) {
		return true
	}
	if t = types[len(types)-1]; t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if slices.ContainsFunc(layers(field.Type), isStream) {
				return true
			}
		}
	}
	return false
}

// layers returns t, then what it points to or is a collection of, and so on.
func layers(t reflect.Type) []reflect.Type {
	var types []reflect.Type
	for !slices.Contains(types, t) { // a type can be a collection of itself
		types = append(types, t)
		if k := t.Kind(); k == reflect.Pointer || k == reflect.Slice || k == reflect.Array || k == reflect.Map {
			t = t.Elem()
		}
	}
	return types
}

var streamInterfaces = []reflect.Type{
	reflect.TypeFor[io.Reader](),
	reflect.TypeFor[context.Context](),
	reflect.TypeFor[interface{ RecvMsg(any) error }](), // a gRPC stream
}

func isStream(t reflect.Type) bool {
	if t.Kind() == reflect.Chan || t.Kind() == reflect.Func || t == reflect.TypeFor[http.Response]() {
		return true
	}
	if t.Kind() != reflect.Interface {
		t = reflect.PointerTo(t) // which has the methods of both
	}
	_, closes := t.MethodByName("Close")
	return closes || slices.ContainsFunc(streamInterfaces, t.Implements)
}
