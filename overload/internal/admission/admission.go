// Package admission is admission control: it decides which new work to refuse. Each
// control watches one resource, and refuses only when admitted work is the cause of
// that resource's shortage.
package admission

import "github.com/otelsearch/otelsearch/engine"

// A Limit is a ground for refusal.
type Limit uint8

// The limits.
const (
	QueueDelay Limit = iota
	CPUUsage
	MemoryUsage
	RequestSize
	InFlightBytes
	NumLimits
)

// limitNames has each limit's key in JSON and metrics, and its name in a message.
var limitNames = [NumLimits]struct{ key, text string }{
	{"queue_delay", "queue delay"},
	{"cpu_usage", "cpu usage"},
	{"memory_usage", "memory usage"},
	{"request_size", "request size"},
	{"in_flight_bytes", "size of requests in flight"},
}

// String returns the name that JSON and metrics use, such as "queue_delay".
func (l Limit) String() string { return limitNames[l].key }

// A Refusal is the error of work that was not admitted. It may be shared.
type Refusal struct {
	Limit              Limit
	Reading, Threshold string // written for people
}

func (r *Refusal) Error() string {
	return "rejected by admission control: " + Exceeded(limitNames[r.Limit].text, r.Reading, r.Threshold)
}

// Unwrap returns the refusal in the terms that the rest of otelsearch counts.
func (r *Refusal) Unwrap() error { return &engine.RefusedError{Cause: engine.CauseOverload} }

// Exceeded says that a reading has reached its threshold, in OpenSearch's words.
func Exceeded(what, reading, threshold string) string {
	return what + " exceeded [" + reading + " >= " + threshold + "]"
}
