package task

import (
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
)

// Label is the pprof label that ties goroutines to their task.
const Label = "otelsearch.task"

// lastID is never reused, since a goroutine may outlive its task.
var lastID atomic.Uint64

// newID returns a value for Label. It starts with the parent's, so that a call too
// short to be known is put down to its request.
func newID(parent *Task) string {
	id := make([]byte, 0, 32)
	if parent != nil {
		id = append(append(id, parent.ID...), '/')
	}
	return string(strconv.AppendUint(id, lastID.Add(1), 32))
}

// Outward yields id, and then the ID of each task that it ran within.
func Outward(id string) iter.Seq[string] {
	return func(yield func(string) bool) {
		id := id
		for id != "" && yield(id) {
			id = id[:max(strings.LastIndexByte(id, '/'), 0)]
		}
	}
}
