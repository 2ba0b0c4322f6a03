package gatestore

import (
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// forever is the end of an order that has none.
var forever = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	// memory is how long a note outlasts its subject. A replica that has had no call
	// for a day must still hear that it was resumed.
	memory = 24 * time.Hour

	// A suspension whose trial call nobody makes is believed for as long again as
	// it has lasted, within these bounds.
	shortestLapse, longestLapse = time.Minute, 10 * time.Minute
)

// Notes are what is known of one engine. Their times are by Valkey's clock, and
// a zero field says nothing.
type Notes struct {
	Order    Order
	Answered time.Time          // when the latest call was sent that some replica had answered
	Limited  time.Time          // when a concurrency limit or one of several accounts last refused a call
	Replicas map[string]Trouble // by the replica's id
}

// An Order is an operator's latest word: suspend until a time or, with a zero
// Until, resume.
type Order struct{ At, Until time.Time }

// End returns the end of a suspension, or the zero time if only an order to resume ends it.
func (o Order) End() time.Time {
	if o.Until.Before(forever) {
		return o.Until
	}
	return time.Time{}
}

// A Trouble is one replica's suspension of an engine. With a zero Since, the
// suspension has ended.
type Trouble struct {
	At time.Time `json:"-"` // when the replica last had a call to make

	Since   time.Time     `json:"since,omitzero"`
	Tried   time.Time     `json:"tried,omitzero"` // when it last took its turn at a trial call
	Until   time.Time     `json:"until,omitzero"` // when its next one may go
	Status  engine.Status `json:"status,omitzero"`
	Reason  engine.Reason `json:"reason,omitzero"`
	Account bool          `json:"account,omitzero"` // the engine's only account is to blame
	Asked   bool          `json:"asked,omitzero"`   // a rate limit named Until
	Queued  bool          `json:"queued,omitzero"`  // its timeouts seem due to a queue
}

// Lapses returns when t is no longer believed.
func (t Trouble) Lapses() time.Time {
	if t.Since.IsZero() {
		return t.At.Add(longestLapse) // long enough to prevail over a note that arrives late
	}
	return t.Until.Add(min(max(t.Until.Sub(t.Since), shortestLapse), longestLapse))
}

// Current yields the replicas' suspensions that still hold.
func (n Notes) Current(now time.Time) iter.Seq2[string, Trouble] {
	return func(yield func(string, Trouble) bool) {
		for id, t := range n.Replicas {
			resumed := n.Order.Until.IsZero() && millis(n.Order.At) >= millis(t.Since)
			if !t.Since.IsZero() && !resumed && now.Before(t.Lapses()) && !yield(id, t) {
				return
			}
		}
	}
}

// Refuses reports whether an operator or any replica is holding calls back.
func (n Notes) Refuses(now time.Time) bool {
	for range n.Current(now) {
		return true
	}
	return now.Before(n.Order.Until) || n.Limited.After(n.Order.At) && now.Sub(n.Limited) < shortestLapse
}

// Suspension returns the suspension of the engine as a whole: the earliest start
// and next trial among the replicas, and the latest reason. It leaves out a replica
// whose calls fail while another's are answered.
func (n Notes) Suspension(now time.Time) (all Trouble, suspended bool) {
	for _, t := range n.Current(now) {
		if n.Answered.After(t.Since) && t.At.Sub(n.Answered) < longestLapse {
			continue
		}
		if !suspended {
			all, suspended = t, true
		}
		if t.Tried.After(all.Tried) {
			all.Tried, all.Status, all.Reason = t.Tried, t.Status, t.Reason
		}
		if t.Since.Before(all.Since) {
			all.Since = t.Since
		}
		// The trial of a replica that is idle or gone stays due, and is never made.
		if all.Until.Before(now) && t.Until.After(all.Until) || t.Until.After(now) && t.Until.Before(all.Until) {
			all.Until = t.Until
		}
	}
	return all, suspended
}

// IsZero reports whether n says nothing.
func (n Notes) IsZero() bool {
	return n.Order.At.IsZero() && n.Answered.IsZero() && n.Limited.IsZero() && len(n.Replicas) == 0
}

// encode returns a line for each note: TOPIC AT EXPIRES JSON. The script reads the
// first three. A topic is one of those below, or a replica's id.
func (n Notes) encode() string {
	var lines strings.Builder
	add := func(topic string, at, expires time.Time, value any) {
		if text, err := json.Marshal(value); err == nil && !at.IsZero() {
			fmt.Fprintf(&lines, "%s %d %d %s\n", topic, millis(at), millis(expires), text)
		}
	}
	add("order", n.Order.At, time.UnixMilli(max(millis(n.Order.At), millis(n.Order.Until))).Add(memory), n.Order.Until)
	add("answered", n.Answered, n.Answered.Add(memory), nil)
	add("limited", n.Limited, n.Limited.Add(shortestLapse), nil)
	for id, t := range n.Replicas {
		add(id, t.At, t.Lapses(), t)
	}
	return lines.String()
}

// decode is the inverse of encode. It skips any line that it cannot read.
func decode(text string) (n Notes) {
	n.Replicas = map[string]Trouble{}
	for line := range strings.Lines(text) {
		var topic string
		var stamp, expires int64
		var value []byte
		if _, err := fmt.Sscan(line, &topic, &stamp, &expires, &value); err != nil || stamp < 0 || stamp > millis(forever) {
			continue
		}
		switch at := time.UnixMilli(stamp); topic {
		case "order":
			if order := (Order{At: at}); json.Unmarshal(value, &order.Until) == nil {
				n.Order = order
			}
		case "answered":
			n.Answered = at
		case "limited":
			n.Limited = at
		default:
			if t := (Trouble{At: at}); json.Unmarshal(value, &t) == nil {
				n.Replicas[topic] = t
			}
		}
	}
	return n
}

func millis(t time.Time) int64 { return max(t.UnixMilli(), 0) }
