// Package arg checks the arguments of constructors, so that every package
// rejects the same mistakes in the same words.
package arg

import (
	"errors"
	"reflect"
)

// IsNil reports whether x is nil, or an interface that holds a nil pointer or function.
func IsNil[T any](x T) bool {
	v := reflect.ValueOf(x)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// Apply runs each functional option on config. A nil option is an error.
func Apply[C any, O ~func(*C)](config *C, opts []O) error {
	for _, opt := range opts {
		if opt == nil {
			return errors.New("an option is nil")
		}
		opt(config)
	}
	return nil
}
