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

// A Suspension is a time in which an engine gets only trial calls.
type Suspension struct {
	Since  time.Time     `json:"since"`
	Until  time.Time     `json:"until"` // when the next trial call may go
	Status engine.Status `json:"status"`
	Reason engine.Reason `json:"reason"`
}

// Why returns the reason for the suspension or, if none is known, the status
// of the calls that led to it.
func (s Suspension) Why() string {
	return (&gatestore.Suspension{Status: s.Status, Reason: s.Reason}).Why()
}

// String returns a phrase such as "suspended since Jan 2 16:36 UTC (auth); the
// next trial call is due at 16:51:07".
func (s Suspension) String() string {
	due := time.TimeOnly
	if s.Until.YearDay() != s.Since.YearDay() {
		due = time.Stamp
	}
	return fmt.Sprintf("suspended since %s (%s); the next trial call is due at %s",
		s.Since.Format("Jan 2 15:04 MST"), s.Why(), strings.Join(strings.Fields(s.Until.Format(due)), " "))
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
			g.Suspension = &Suspension{s.Since.In(zone), s.Until.In(zone), s.Status, s.Reason}
		}
	case gatestore.Day, gatestore.Month:
		if q := record.Quota(); now.Before(q.Resets) {
			g.Quotas = append(g.Quotas, Quota{string(record.Kind), q.Limit, max(q.Limit-q.Used, 0), q.Resets.In(zone), q.RunsOut(record.Kind, now)})
		}
	}
}
