package ledger

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// Providers count requests as they arrive, so each span is stretched by a margin
	// for jitter. A twentieth of a second's rate buys 50 ms, and a second of a longer
	// window also covers the handshakes of a first burst.
	secondMargin = 50 * time.Millisecond
	windowMargin = time.Second

	// Of those 50 ms, a call may take a turn that passed catchUp ago, so that short
	// gaps in traffic lose no turn. A call that oversleeps by more than oversleep
	// takes another turn.
	catchUp   = 10 * time.Millisecond
	oversleep = 35 * time.Millisecond

	// slots is how finely a window is logged. It bounds the log's size, and holds a
	// request in the window for at most 1/64 longer than needed.
	slots = 64
)

// A rate gives an account's calls their turns: evenly spaced (GCRA), and within
// sliding windows. It is the whole truth without Valkey, and otherwise a copy of
// what Valkey last told. ledger.lua makes the same decision.
type rate struct {
	interval time.Duration // between requests; 0 if they need no spacing
	windows  []window

	next  time.Time // the first free turn, by spacing alone
	own   turn      // this replica's latest
	spare []turn    // turns whose callers gave up, in order
}

// A turn is the time at which a call may make its requests.
type turn struct {
	due      time.Time
	logged   time.Time // due, as the windows have it; Valkey's is earlier by its reply's journey
	requests int64
	replicas int64 // how many times this replica's windows count each request
}

func newRate(p Plan) (r rate) {
	add := func(name string, span time.Duration, limit int64) {
		if limit > 0 {
			r.windows = append(r.windows, window{name, span.Milliseconds(), limit, requestLog{}, requestLog{}, nil})
		}
	}
	if p.PerSecond > 0 {
		r.interval = max(time.Duration(float64(time.Second+secondMargin)/p.PerSecond), time.Microsecond)
	}
	if p.PerSecond > 1 {
		add(second, time.Second+secondMargin, int64(min(math.Ceil(p.PerSecond), math.MaxInt32)))
	}
	add("minute", time.Minute+windowMargin, p.PerMinute)
	add("hour", time.Hour+windowMargin, p.PerHour)
	return r
}

// holds reports whether a call of so many requests can ever have a turn. At an
// even rate any call can, and the next one waits the longer.
func (r *rate) holds(requests int64) bool {
	return !slices.ContainsFunc(r.windows, func(w window) bool { return w.name != second && requests > w.limit })
}

// tolerance returns how late a call may be for its turn.
func (r *rate) tolerance() time.Duration {
	if r.interval > 0 {
		return oversleep
	}
	return windowMargin / 2
}

// first returns the first free turn. The call stands for one on each of so many
// replicas, which keeps this replica to an even share.
func (r *rate) first(now time.Time, requests, replicas int64) turn {
	due := now
	if r.interval > 0 {
		due = later(later(now.Add(-catchUp), r.next), r.own.due.Add(r.spacing(r.own.requests*replicas)))
	}
	for i := range r.windows {
		if w := &r.windows[i]; w.binds(requests) {
			due = w.opens(due, requests*replicas)
		}
	}
	return turn{due, due, requests, replicas}
}

// take takes a turn that first has just returned.
func (r *rate) take(t turn, now time.Time) {
	r.own, r.next = t, t.due.Add(r.spacing(t.requests))
	for i := range r.windows {
		w := &r.windows[i]
		if w.add(t, 1); w.name == second { // spacing gives out no earlier turn
			w.forget(t.due)
		} else {
			w.forget(now.Add(-catchUp))
		}
	}
}

func (r *rate) spacing(requests int64) time.Duration {
	const longest = float64(31 * 24 * time.Hour) // so that no charge can overflow a Duration
	return time.Duration(min(float64(r.interval)*float64(requests), longest))
}

// giveBack frees a turn that was not used. Otherwise callers who cancel before
// their turns could use up all of them.
func (r *rate) giveBack(t turn, now time.Time) {
	if r.interval > 0 && now.Sub(t.due) <= catchUp {
		i, _ := slices.BinarySearchFunc(r.spare, t, func(a, b turn) int { return a.due.Compare(b.due) })
		r.spare = slices.Insert(r.spare, i, t)
		return
	}
	r.unlog(t)
}

// unlog takes a turn's requests out of the windows.
func (r *rate) unlog(t turn) {
	for i := range r.windows {
		r.windows[i].add(t, -1)
	}
}

// takeSpare returns a turn that was given back, if one is due by latest.
func (r *rate) takeSpare(now, latest time.Time, requests int64) (t turn, ok bool) {
	for len(r.spare) > 0 && now.Sub(r.spare[0].due) > catchUp {
		r.giveBack(r.spare[0], now)
		r.spare = r.spare[1:]
	}
	if len(r.spare) == 0 || r.spare[0].due.After(latest) || r.spare[0].requests < requests {
		return t, false
	}
	t, r.spare = r.spare[0], r.spare[1:]
	return t, true
}

// hear takes in the turns that Valkey has given to all replicas. Unless they are sure
// to include all that this replica has taken by itself, they only add to what it knows.
func (r *rate) hear(now, next time.Time, logs map[string]requestLog, includesOwn bool) {
	if r.next = next; includesOwn {
		r.own.due = earlier(r.own.due, next)
	}
	for i := range r.windows {
		w := &r.windows[i]
		if w.told = logs[w.name]; includesOwn {
			clear(w.log)
		}
		for leaves, n := range w.told {
			w.log[leaves] = max(w.log[leaves], n)
		}
		w.forget(now.Add(-catchUp))
	}
}

// A window is a sliding window log. Requests that keep to a sliding window also
// keep to a fixed window and to a token bucket of the same size.
type window struct {
	name   string
	span   int64 // in ms
	limit  int64
	log    requestLog
	unsent requestLog // this replica's changes to log, of which Valkey has not heard
	told   requestLog // log as Valkey last told it
}

// A requestLog counts requests by the Unix ms at which they leave a window.
type requestLog map[int64]int64

// second names the window behind an even rate.
const second = "second"

// binds reports whether a call must wait for room. Spacing alone keeps single
// requests within a second's limit, but not requests that go together.
func (w *window) binds(requests int64) bool { return w.name != second || requests > 1 }

// opens returns the first time, from due on, at which there is room for requests.
func (w *window) opens(due time.Time, requests int64) time.Time {
	excess := min(requests, w.limit) - w.limit
	for leaves, n := range w.log {
		if leaves > due.UnixMilli() {
			excess += n
		}
	}
	if excess <= 0 {
		return due
	}
	for _, leaves := range slices.Sorted(maps.Keys(w.log)) {
		if wait := time.UnixMilli(leaves).Sub(due); wait > 0 {
			if excess -= w.log[leaves]; excess <= 0 {
				return due.Add(wait)
			}
		}
	}
	return due
}

// add logs a turn's requests, or with a sign of -1 removes them.
func (w *window) add(t turn, sign int64) {
	slot := w.span / slots
	leaves := (t.logged.UnixMilli()+w.span)/slot*slot + slot
	w.log[leaves] = max(w.log[leaves]+sign*t.requests*t.replicas, 0)
	w.unsent[leaves] += sign * t.requests
}

// forget drops the requests that have left the window by t, once the log has grown.
func (w *window) forget(t time.Time) {
	if len(w.log)+len(w.unsent) > 3*slots {
		left := func(leaves, _ int64) bool { return leaves <= t.UnixMilli() }
		maps.DeleteFunc(w.log, left)
		maps.DeleteFunc(w.unsent, left)
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
