package exporter

import (
	"reflect"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// queueBytes bounds what waits behind the newest collection for a next exporter
// that hangs. At OTel's cadence, that is hours of collections for 50 engines.
const queueBytes = 32 << 20

// A queue holds collections until they are forwarded. It is safe for concurrent use.
type queue struct {
	mu          sync.Mutex
	collections []collection // oldest first
	bytes       int
}

type collection struct {
	scopes []metricdata.ScopeMetrics
	bytes  int
}

// push adds a deep copy, since a reader reuses its buffers. It reports whether it
// had to drop older collections.
func (q *queue) push(scopes []metricdata.ScopeMetrics) (dropped bool) {
	bytes := detach(reflect.ValueOf(&scopes).Elem())
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.bytes > queueBytes && len(q.collections) > 1 {
		q.bytes -= q.collections[0].bytes
		q.collections, dropped = slices.Delete(q.collections, 0, 1), true
	}
	q.collections, q.bytes = append(q.collections, collection{scopes, bytes}), q.bytes+bytes
	return dropped
}

// pop returns nil if the queue is empty.
func (q *queue) pop() []metricdata.ScopeMetrics {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.collections) == 0 {
		return nil
	}
	c := q.collections[0]
	q.collections, q.bytes = slices.Delete(q.collections, 0, 1), q.bytes-c.bytes
	return c.scopes
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.collections)
}

// detach replaces each slice in v by a copy, and returns the copies' size.
// Reflection spares a case for each of OTel's aggregations. It skips unexported
// fields, which belong to times and attribute sets, and are immutable.
func detach(v reflect.Value) (bytes int) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.Slice && !v.IsNil():
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		element := v.Type().Elem()
		bytes = v.Len() * int(element.Size())
		for i := 0; element.Kind() == reflect.Struct && i < v.Len(); i++ {
			bytes += detach(v.Index(i))
		}
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			bytes += detach(field)
		}
	case kind == reflect.Interface && !v.IsNil():
		inner := reflect.New(v.Elem().Type()).Elem()
		inner.Set(v.Elem())
		bytes = detach(inner)
		v.Set(inner)
	}
	return bytes
}
