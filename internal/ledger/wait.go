package ledger

import (
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

const (
	longestWait = time.Hour

	// binding is how long a process lets another's wait refuse its calls. That covers
	// a process that makes one call and exits. One that lives on then makes a call of
	// its own, since the limit may be on the other's IP address alone.
	binding = 5 * time.Second
)

// A namedWait is this replica's part in the wait that a rate limit has named. The
// wait is stored with the account, so that a process which has had no answer
// learns of it in its charge's round trip. Times are in Unix ms.
type namedWait struct {
	answered bool      // the provider has served this process
	bound    time.Time // when the stored wait first refused a call here
	stored   int64     // the end of the stored wait, as last heard
	change   waitChange
}

// A waitChange is what Valkey has yet to confirm.
type waitChange struct {
	Set   int64 `json:"set,omitzero"`
	Clear int64 `json:"clear,omitzero"` // a wait that ends by then
}

// binds reports whether a stored wait refuses this process's calls.
func (w *namedWait) binds() bool {
	return !w.answered && (w.bound.IsZero() || time.Since(w.bound) < binding)
}

// observe takes in the verdict on a call that went in spite of the given wait, or
// of none, and reports whether the stored wait must change.
func (w *namedWait) observe(v engine.Verdict, despite int64, now time.Time) bool {
	w.answered = w.answered || v.Status == engine.StatusOK
	switch {
	case v.Status == engine.StatusOK && despite > 0:
		w.change = waitChange{Clear: despite}
	case v.Status == engine.StatusRateLimited && v.RetryAfter > 0 && callpath.BlamesAccount(v):
		w.change = waitChange{Set: now.Add(min(v.RetryAfter, longestWait)).UnixMilli()}
	default:
		return false
	}
	return true
}

// end clears any wait, and reports whether one was known.
func (w *namedWait) end(now time.Time) bool {
	known := max(w.stored, w.change.Set) > now.UnixMilli()
	w.stored, w.change = 0, waitChange{Clear: now.Add(longestWait + time.Minute).UnixMilli()}
	return known
}
