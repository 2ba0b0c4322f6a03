package callpath

import "reflect"

// A Shape says whether the values of a type may be read after Search has returned.
type Shape int

// The shapes, each of which needs more care than the one before.
const (
	Data   Shape = iota // no value can hold a reader or any other stream
	Opaque              // the type declares no stream, but an interface in it might hold one
	Stream              // by the rule that overload.Wrap states
)

// ShapeOf returns the shape of T. In doubt it says Stream: a context that is kept for
// nothing costs a little memory, but one that ends too soon cuts an answer short.
func ShapeOf[T any]() Shape {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Interface {
		return Stream
	}
	return shapeOf(t, make(map[reflect.Type]bool))
}

func shapeOf(t reflect.Type, seen map[reflect.Type]bool) (shape Shape) {
	if seen[t] {
		return Data
	}
	seen[t] = true

	methods := t
	if t.Kind() != reflect.Interface {
		methods = reflect.PointerTo(t) // which has the methods of both
	}
	// Each name is a constant at its call. Otherwise the linker would have to keep
	// every method of the user's program.
	if found(methods.MethodByName("ProtoReflect")) {
		return Opaque // a protobuf message is no stream, whatever its hidden fields hold
	}
	if found(methods.MethodByName("Read")) || found(methods.MethodByName("Next")) ||
		found(methods.MethodByName("Recv")) || found(methods.MethodByName("RecvMsg")) ||
		found(methods.MethodByName("Done")) || found(methods.MethodByName("Close")) {
		return Stream
	}

	switch t.Kind() {
	case reflect.Chan, reflect.Func:
		return Stream
	case reflect.Interface, reflect.UnsafePointer:
		return Opaque
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return shapeOf(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" {
				shape = max(shape, shapeOf(field.Type, seen))
			}
		}
	}
	return shape
}

func found(_ reflect.Method, ok bool) bool { return ok }
