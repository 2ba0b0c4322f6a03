package gatestore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A Kind is a kind of record. An engine has at most one of each.
type Kind string

// The kinds.
const (
	Suspended Kind = "suspension"
	Queued    Kind = "queue"
	Day       Kind = "day"
	Month     Kind = "month"
)

// shownKinds are those that operators see.
var shownKinds = [...]Kind{Suspended, Day, Month}

// A Record is one field of the records hash.
type Record struct {
	Kind   Kind
	Engine string
	Value  string // empty if there is none
}

func field(kind Kind, name string) string { return string(kind) + ":" + name }

func parseRecord(field, value string) Record {
	kind, name, _ := strings.Cut(field, ":")
	return Record{Kind(kind), name, value}
}

// lapse is how long a suspension lasts past the time for a trial that nobody
// makes. After that, nothing is known about the engine.
const lapse = 10 * time.Minute

// A Suspension is the latest decision on resting an engine. Its times are by
// Valkey's clock. With a zero Since, it says that a suspension has ended.
type Suspension struct {
	Author  string    `json:"author,omitempty"` // the replica that decided; empty for an operator
	Decided time.Time `json:"decided"`

	Since  time.Time     `json:"since,omitzero"`
	Until  time.Time     `json:"until,omitzero"` // when a trial call is due
	Status engine.Status `json:"status,omitzero"`
	Reason engine.Reason `json:"reason,omitzero"`
	Asked  bool          `json:"asked,omitzero"`  // the engine itself named Until
	Trials int           `json:"trials,omitzero"` // that have failed

	Held    time.Time `json:"held,omitzero"`    // until then, only Author may make the trial
	Trying  bool      `json:"trying,omitzero"`  // Author's trial is in flight
	Offered bool      `json:"offered,omitzero"` // Author made the last trial, and would have another make the next
}

// InForce reports whether the engine gets only trial calls at now.
func (s *Suspension) InForce(now time.Time) bool {
	return !s.Since.IsZero() && now.Before(s.Until.Add(lapse))
}

// Why returns the reason for the suspension or, if none is known, the status of
// the calls that led to it.
func (s *Suspension) Why() string { return cmp.Or(s.Reason.String(), s.Status.String()) }

// Encode returns the stored form.
func (s *Suspension) Encode() string {
	text, _ := json.Marshal(s) // fails only for a year past 9999
	return string(text)
}

// Suspension decodes a record. One that is missing or unreadable suspends
// nothing, and the next decision replaces it.
func (r Record) Suspension() (s Suspension) {
	if json.Unmarshal([]byte(r.Value), &s) != nil {
		return Suspension{}
	}
	return s
}

// Queued decodes a record of when a replica last found a queue.
func (r Record) Queued() time.Time { return time.UnixMilli(parse(r.Value)) }

// A Quota is the use of a declared number of calls in one day or month.
type Quota struct {
	Limit, Used   int64
	Restored      int64     // of Used, calls from before Since, whose record was lost
	Since, Resets time.Time // when counting began, and when the period ends
}

// Quota decodes a record. One that is missing or unreadable reads as a period
// that ended long ago.
func (r Record) Quota() (q Quota) {
	var since, resets int64
	const year9999 = 253370764800000 // JSON can hold no later time
	_, err := fmt.Sscan(r.Value, &q.Limit, &q.Used, &q.Restored, &since, &resets)
	if err != nil || min(q.Limit, q.Used, q.Restored, since, resets) < 0 || max(since, resets) > year9999 {
		return Quota{}
	}
	q.Since, q.Resets = time.UnixMilli(since), time.UnixMilli(resets)
	return q
}

// RunsOut returns when the last call will be used, at the mean pace since
// counting began. It is zero if that has happened, or would be after Resets.
//
// A month's pace is taken over whole days, and a day's over whole hours, so that
// neither the first few calls nor a nightly batch pass for a steady flow.
func (q Quota) RunsOut(period Kind, now time.Time) time.Time {
	if q.Used <= q.Restored || q.Used >= q.Limit {
		return time.Time{}
	}
	unit := time.Hour
	if period == Month {
		unit *= 24
	}
	lasts := float64(max(now.Sub(q.Since)-1, 0).Truncate(unit)+unit) * float64(q.Limit-q.Used) / float64(q.Used-q.Restored)
	if lasts >= float64(q.Resets.Sub(now)) {
		return time.Time{}
	}
	return now.Add(time.Duration(lasts)).Truncate(time.Second)
}
