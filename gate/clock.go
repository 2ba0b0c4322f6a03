package gate

import "time"

// An instant is a reading of the monotonic clock, as the time since just before the
// gate was made. It costs half as much to read as a time.Time. Zero is "not yet".
type instant = time.Duration

// never is later than any instant, and longer than any deadline.
const never = instant(1 << 62)

// A clock converts between instants and times.
type clock struct{ epoch time.Time }

// newClock starts in the past, so that the other replicas' news, which can be older
// than this process, also has positive instants.
func newClock() clock { return clock{time.Now().Add(-365 * 24 * time.Hour)} }

func (c clock) now() instant { return time.Since(c.epoch) }

func (c clock) time(at instant) time.Time { return c.epoch.Add(at) }

// instant returns the zero instant for the zero time.
func (c clock) instant(t time.Time) instant { return min(max(t.Sub(c.epoch), 0), never) }
