package stats

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/gatestore"
)

// A Gate is what package gate has stored about one engine.
type Gate struct {
	Engine     string      `json:"engine"`
	Suspension *Suspension `json:"suspension,omitempty"` // nil unless the engine is being rested
	Quotas     []Quota     `json:"quotas,omitempty"`     // the day's, then the month's
}

// A Suspension is a time in which an engine gets only trial calls or, if an
// operator made it, no calls. Trouble that is confined to one of several accounts,
// or to one replica while others get answers, is not a Suspension.
type Suspension struct {
	Since time.Time `json:"since"`

	// Until is when the next trial call may go. For an operator's suspension it is
	// the end, and is zero if only "enginestats resume" will end it.
	Until time.Time `json:"until,omitzero"`

	Operator bool          `json:"operator,omitzero"` // made with "enginestats suspend"
	Status   engine.Status `json:"status"`            // of the latest failed call; unset for an operator's
	Reason   engine.Reason `json:"reason"`
}

// Why returns "operator", or the reason for the suspension or, if none is known,
// the status of the calls that led to it.
func (s Suspension) Why() string {
	if s.Operator {
		return "operator"
	}
	return cmp.Or(s.Reason.String(), s.Status.String())
}

// String returns a phrase such as "suspended since Jan 2 16:36 UTC (auth); the
// next trial call is due at 16:51:07".
func (s Suspension) String() string {
	layout := "15:04:05"
	if s.Until.Format(time.DateOnly) != s.Since.Format(time.DateOnly) {
		layout = "Jan 2 " + layout
	}
	since, until := s.Since.Format("Jan 2 15:04 MST"), s.Until.Format(layout)
	switch {
	case !s.Operator:
		return fmt.Sprintf("suspended since %s (%s); the next trial call is due at %s", since, s.Why(), until)
	case s.Until.IsZero():
		until = "it is resumed"
	}
	return fmt.Sprintf("suspended by an operator since %s, until %s", since, until)
}

// A Quota is a declared number of calls for a day or a month.
type Quota struct {
	Period  string    `json:"period"` // "day" or "month"
	Limit   int64     `json:"limit"`
	Left    int64     `json:"left"`
	Resets  time.Time `json:"resets"`
	RunsOut time.Time `json:"runs_out,omitzero"` // at the pace so far; zero if it lasts until Resets, or none is left
}

// Gates returns those of the named engines that are suspended or have a quota,
// in order of name, with times in the stats' zone. It reads one key, and needs
// no more rights than [Reader.Read]. If that key is damaged or may not be read, it
// returns none.
//
// With no names it returns all such engines, for which it needs HGETALL.
func (r *Reader) Gates(ctx context.Context, engines []string) ([]Gate, error) {
	records, err := gatestore.New(r.conn, r.layout).Read(ctx, slices.Compact(slices.Sorted(slices.Values(engines))))
	if len(engines) > 0 && gatestore.Unreadable(err) {
		return nil, nil
	} else if err != nil {
		return nil, readError(err)
	}
	slices.SortFunc(records, func(a, b gatestore.Record) int {
		return cmp.Or(strings.Compare(a.Engine, b.Engine), cmp.Compare(a.Kind, b.Kind))
	})

	var gates []Gate
	now := time.Now().In(r.Location())
	for _, record := range records {
		if len(gates) == 0 || gates[len(gates)-1].Engine != record.Engine {
			gates = append(gates, Gate{Engine: record.Engine})
		}
		gates[len(gates)-1].add(record, now)
	}
	return slices.DeleteFunc(gates, func(g Gate) bool { return g.Suspension == nil && g.Quotas == nil }), nil
}

// add takes in a record, unless it is out of date.
func (g *Gate) add(record gatestore.Record, now time.Time) {
	switch zone := now.Location(); record.Kind {
	case gatestore.Suspended:
		if s := record.Suspension(); s.InForce(now) {
			g.Suspension = &Suspension{Since: s.Since.In(zone), Until: s.Until.In(zone), Status: s.Status, Reason: s.Reason}
		}
	case gatestore.Day, gatestore.Month:
		if q := record.Quota(); now.Before(q.Resets) {
			g.Quotas = append(g.Quotas, Quota{string(record.Kind), q.Limit, max(q.Limit-q.Used, 0), q.Resets.In(zone), q.RunsOut(record.Kind, now)})
		}
	}
}
