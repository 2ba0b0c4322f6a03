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

	// second names the window behind an even rate. Spacing alone keeps single requests
	// within a second's limit, so it binds only requests that go together.
	second = "second"
)

// A rate gives an account's calls their turns: evenly spaced (GCRA), and within
// sliding windows. It is the whole truth without Valkey, and otherwise a copy of
// what Valkey last told. ledger.lua makes the same decision.
type rate struct {
	interval time.Duration // between requests; 0 if they need no spacing
	windows  []window
	skew     time.Duration // turns are by this replica's clock, and logs by Valkey's

	next  time.Time // the first free turn, by spacing alone
	own   turn      // this replica's latest
	spare []turn    // turns whose callers gave up, in order
}

// A turn is the time at which a call may make its requests.
type turn struct {
	due      time.Time
	logged   int64 // due as the windows have it, in Unix ms
	requests int64
	replicas int64 // how many times this replica logged each request; 0 if Valkey did
}

// A window is a sliding window log. Requests that keep to a sliding window also
// keep to a fixed window and to a token bucket of the same size.
type window struct {
	Name   string     `json:"name"`
	Span   int64      `json:"span"` // in ms
	Limit  int64      `json:"limit"`
	Unsent requestLog `json:"unsent,omitempty"` // this replica's changes to log
	Known  requestLog `json:"known,omitempty"`  // log as Valkey last told it
	log    requestLog
}

// A requestLog counts requests by the Unix ms at which they leave a window.
type requestLog map[int64]int64

func newRate(p Plan) (r rate) {
	add := func(name string, span time.Duration, limit int64) {
		if limit > 0 {
			r.windows = append(r.windows, window{name, span.Milliseconds(), limit, requestLog{}, nil, requestLog{}})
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
	return !slices.ContainsFunc(r.windows, func(w window) bool { return w.Name != second && requests > w.Limit })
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
		if due = later(now.Add(-catchUp), r.next); replicas > 1 {
			due = later(due, r.own.due.Add(r.spacing(r.own.requests*replicas)))
		}
	}
	from := due.Add(r.skew).UnixMilli()
	logged := from
	for _, w := range r.windows {
		if w.Name != second || requests > 1 {
			logged = w.opens(logged, requests*replicas)
		}
	}
	return turn{due.Add(time.Duration(logged-from) * time.Millisecond), logged, requests, replicas}
}

// opens returns the first Unix ms, from due on, at which there is room for requests.
func (w *window) opens(due, requests int64) int64 {
	for {
		held, firstToLeave := min(requests, w.Limit), int64(math.MaxInt64)
		for leaves, n := range w.log {
			if leaves > due {
				held, firstToLeave = held+n, min(firstToLeave, leaves)
			}
		}
		if held <= w.Limit {
			return due
		}
		due = firstToLeave
	}
}

// take takes a turn that first has just returned.
func (r *rate) take(t turn, now time.Time) {
	r.own, r.next = t, t.due.Add(r.spacing(t.requests))
	r.log(t, 1)
	r.forget(now)
}

// forget drops the requests that can delay no later turn, once a log has grown.
func (r *rate) forget(now time.Time) {
	if r.interval > 0 {
		now = r.next
	}
	left := func(leaves, _ int64) bool { return leaves <= now.Add(r.skew).UnixMilli() }
	for _, w := range r.windows {
		if len(w.log)+len(w.Unsent) > 3*slots {
			maps.DeleteFunc(w.log, left)
			maps.DeleteFunc(w.Unsent, left)
		}
	}
}

func (r *rate) spacing(requests int64) time.Duration {
	const longest = float64(31 * 24 * time.Hour) // so that no charge can overflow a Duration
	return time.Duration(min(float64(r.interval)*float64(requests), longest))
}

// log adds a turn's requests to the windows, or with a sign of -1 removes them.
func (r *rate) log(t turn, sign int64) {
	for _, w := range r.windows {
		slot := w.Span / slots
		leaves := (t.logged+w.Span)/slot*slot + slot
		w.log[leaves] = max(w.log[leaves]+sign*t.requests*t.replicas, 0)
		w.Unsent[leaves] += sign * t.requests
	}
}

// giveBack frees a turn that was not used. Otherwise callers who cancel before
// their turns could use up all of them.
func (r *rate) giveBack(t turn, now time.Time) {
	switch {
	case t.requests == 0:
	case r.interval > 0 && now.Sub(t.due) <= catchUp:
		i, _ := slices.BinarySearchFunc(r.spare, t, func(a, b turn) int { return a.due.Compare(b.due) })
		r.spare = slices.Insert(r.spare, i, t)
	default:
		r.log(t, -1)
	}
}

// takeSpare returns a turn that was given back, if one is due by latest.
func (r *rate) takeSpare(now, latest time.Time, requests int64) (t turn, ok bool) {
	for len(r.spare) > 0 && now.Sub(r.spare[0].due) > catchUp {
		r.log(r.spare[0], -1)
		r.spare = r.spare[1:]
	}
	if len(r.spare) == 0 || r.spare[0].due.After(latest) || r.spare[0].requests < requests {
		return t, false
	}
	t, r.spare = r.spare[0], r.spare[1:]
	return t, true
}

// report hands the windows' changes to a message. A full one can also restore lost logs.
func (r *rate) report(full bool) []window {
	sent := slices.Clone(r.windows)
	for i := range sent {
		if r.windows[i].Unsent = (requestLog{}); !full {
			sent[i].Known = nil
		}
	}
	return sent
}

// reportAgain takes back the changes of a message that failed. Valkey may have made
// them already, so only additions are repeated, which errs on the safe side.
func (r *rate) reportAgain(sent []window) {
	for i, w := range sent {
		for leaves, n := range w.Unsent {
			r.windows[i].Unsent[leaves] += max(n, 0)
		}
	}
}

// hear takes in the turns that Valkey has given to all replicas. Unless they are sure
// to include all that this replica has taken by itself, they only add to what it knows.
func (r *rate) hear(now, next time.Time, logs map[string]requestLog, allReported bool) {
	r.next = later(r.next, next)
	for i := range r.windows {
		w := &r.windows[i]
		if w.Known = logs[w.Name]; allReported && len(w.Unsent) == 0 {
			clear(w.log)
		}
		for leaves, n := range w.Known {
			w.log[leaves] = max(w.log[leaves], n)
		}
	}
	r.forget(now)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
