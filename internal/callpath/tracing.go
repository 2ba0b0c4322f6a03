package callpath

import (
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// placeholder is OTel's stand-in for a global tracer provider that has not been set.
// It is nil if a package that was initialised earlier has already set one.
var placeholder = func() trace.TracerProvider {
	// The API has no other way to ask. Should the type move, spans merely cost more.
	p := otel.GetTracerProvider()
	if t := reflect.TypeOf(p); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		return p
	}
	return nil
}()

// Untraced reports whether p stands in for a global provider that is still unset.
// Even its no-op spans allocate, so a call starts none.
func Untraced(p trace.TracerProvider) bool {
	return p == placeholder && otel.GetTracerProvider() == placeholder
}
