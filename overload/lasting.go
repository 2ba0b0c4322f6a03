package overload

import (
	"context"
	"reflect"
	"runtime"
	"time"
	"unsafe"
	"weak"
)

// isPlain reports whether a value of type t is only data. Anything else, such as
// a response's body or an iterator, may go on using the context that made it.
func isPlain(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return false
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return isPlain(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPlain(field.Type, seen) {
				return false
			}
		}
	}
	return true
}

// endsSoon reports whether t's context will be released by its request's. A
// request that has run for long may be a stream, with no end of calls.
func (t *task) endsSoon() bool {
	return t.parent != nil && t.parent.kind == requestKind && t.start-t.parent.start < time.Minute
}

// watchedDone returns a channel that closes when ctx ends, and cancels ctx once
// that channel is garbage.
//
// A context that is never cancelled stays in its parent's memory, and nobody
// says when a result is done with. The channel is what tells, since a goroutine
// may wait on it and keep nothing else. So ctx must hold it weakly, by the
// pointer that a channel value is.
func watchedDone(ctx context.Context, cancel context.CancelCauseFunc) <-chan struct{} {
	done := make(chan struct{})
	address := *(**byte)(unsafe.Pointer(&done))
	ref := weak.Make(address)
	context.AfterFunc(ctx, func() {
		if address := ref.Value(); address != nil {
			close(*(*chan struct{})(unsafe.Pointer(&address)))
		}
	})
	runtime.AddCleanup(address, cancel, context.Canceled)
	return done
}
