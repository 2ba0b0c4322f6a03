package ledger

import "time"

// A quota is what one replica knows of an account's credits for a day or a month.
// Its exported fields go in every message. Times are in Unix ms.
type quota struct {
	calendar
	Limit   int64    `json:"limit,string"` // Lua's numbers would round a large one
	Start   int64    `json:"start"`
	Resets  int64    `json:"resets"`
	Spent   int64    `json:"spent"` // by this replica's own calls, after refunds
	Known   snapshot `json:"known"` // the latest, from which Valkey can restore a lost count
	divided snapshot // the latest that was sure to hold every replica's calls
}

// A snapshot is a quota as Valkey had it at one moment.
type snapshot struct {
	Used    int64  `json:"used"`
	Mine    int64  `json:"mine"`    // this replica's part of Used
	Recent  string `json:"recent"`  // the parts of the latest writers; only the script reads it
	Since   int64  `json:"since"`   // when counting began; it changes if the count is lost or set
	Version int64  `json:"version"` // grows with each change
}

// holds reports whether t is in the current period.
func (q *quota) holds(t time.Time) bool { return q.Start <= t.UnixMilli() && t.UnixMilli() < q.Resets }

// renew starts a new period if the last one has ended, and reports whether it had.
func (q *quota) renew(now time.Time) bool {
	if q.holds(now) {
		return false
	}
	start, end := q.bounds(now)
	*q = quota{calendar: q.calendar, Limit: q.Limit, Start: start.UnixMilli(), Resets: end.UnixMilli()}
	return true
}

// left returns the credits that all replicas together may still use.
func (q *quota) left() int64 { return max(q.Limit-max(q.Known.Used-q.Known.Mine+q.Spent, 0), 0) }

// share returns the credits that this replica may still use without Valkey. One
// replica has all that is left. Each of several has about half of an even share,
// since the others may have spent more than it has heard.
func (q *quota) share(replicas int64) int64 {
	share := (q.Limit - q.divided.Used) / (2*replicas - 1)
	return min(share-max(q.Spent-q.divided.Mine, share-q.Limit), q.left())
}

// hear takes in a snapshot, unless a later one has overtaken it. It is complete
// unless other replicas may have calls still to report.
func (q *quota) hear(s snapshot, complete bool) {
	if s.Since == q.Known.Since && s.Version < q.Known.Version {
		return
	}
	if q.Known = s; complete {
		// What Valkey holds for this replica beyond its calls is about to go back to all.
		returning := max(s.Mine-q.Spent, 0)
		q.divided = snapshot{Used: s.Used - returning, Mine: s.Mine - returning}
	}
}
