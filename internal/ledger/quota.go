package ledger

import "time"

// A quota is what one replica knows of an account's credits for a day or a month.
type quota struct {
	calendar
	limit int64

	start, resets time.Time
	spent         int64    // by this replica's own calls, after refunds
	known         snapshot // the latest from Valkey
	divided       snapshot // the latest that was sure to hold every replica's calls

	granted int64 // the part of spent that Valkey has granted in this round; see exchange.go
	told    int64 // the rest of spent, as Valkey was last told it
}

// A snapshot is a quota as Valkey had it at one moment.
type snapshot struct {
	Used    int64 `json:"used"`
	Mine    int64 `json:"mine"`    // this replica's part of Used
	Since   int64 `json:"since"`   // when counting began, in Unix ms; it changes if the count is lost or set
	Version int64 `json:"version"` // grows with each change
}

// holds reports whether t is in the current period.
func (q *quota) holds(t time.Time) bool { return !t.Before(q.start) && t.Before(q.resets) }

// renew starts a new period if the last one has ended, and reports whether it had.
func (q *quota) renew(now time.Time) bool {
	if q.holds(now) {
		return false
	}
	*q = quota{calendar: q.calendar, limit: q.limit}
	q.start, q.resets = q.bounds(now)
	return true
}

// left returns the credits that all replicas together may still use.
func (q *quota) left() int64 { return max(q.limit-max(q.known.Used-q.known.Mine+q.spent, 0), 0) }

// share returns the credits that this replica may still use without Valkey. One
// replica has all that is left. Each of several has about half of an even share,
// since the others may have spent more than it has heard.
func (q *quota) share(replicas int64) int64 {
	share := (q.limit - q.divided.Used) / (2*replicas - 1)
	return min(share-max(q.spent-q.divided.Mine, share-q.limit), q.left())
}

// hear takes in a snapshot, unless a later one has overtaken it. It is complete
// unless other replicas may have calls still to report.
func (q *quota) hear(s snapshot, complete bool) {
	if s.Since == q.known.Since && s.Version < q.known.Version {
		return
	}
	if q.known = s; complete {
		// What Valkey holds for this replica beyond its calls is about to go back to all.
		returning := max(s.Mine-q.spent, 0)
		q.divided = snapshot{Used: s.Used - returning, Mine: s.Mine - returning}
	}
}
