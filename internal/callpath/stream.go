package callpath

import "reflect"

// Streams reports whether a result of type t may be read after Search has returned.
// overload.Wrap states the rule. In doubt it says yes: a context that is kept for nothing
// costs a little memory, but one that ends too soon cuts an answer short.
func Streams(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || holdsStream(t, make(map[reflect.Type]bool))
}

func holdsStream(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true

	methods := t
	if t.Kind() != reflect.Interface {
		methods = reflect.PointerTo(t) // which has the methods of both
	}
	// Each name is a constant at its call. Otherwise the linker would have to keep
	// every method of the user's program.
	if found(methods.MethodByName("ProtoReflect")) {
		return false // a protobuf message is data, whatever its hidden fields hold
	}
	if found(methods.MethodByName("Read")) || found(methods.MethodByName("Next")) ||
		found(methods.MethodByName("Recv")) || found(methods.MethodByName("RecvMsg")) ||
		found(methods.MethodByName("Done")) || found(methods.MethodByName("Close")) {
		return true
	}

	switch t.Kind() {
	case reflect.Chan, reflect.Func:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsStream(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" && holdsStream(field.Type, seen) {
				return true
			}
		}
	}
	return false
}

func found(_ reflect.Method, ok bool) bool { return ok }
