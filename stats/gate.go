package stats

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/gatestore"
)

// A Gate is what package gate has stored about one engine.
type Gate struct {
	Engine     string      `json:"engine"`
	Suspension *Suspension `json:"suspension,omitempty"` // nil unless the engine is suspended
	Quotas     []Quota     `json:"quotas,omitempty"`     // the day's, then the month's
}

// A Suspension is a time in which an engine gets only trial calls or, if an
// operator made it, no calls. Trouble that is confined to one of several accounts,
// or to one replica while others get answers, is not a Suspension.
type Suspension struct {
	Since time.Time `json:"since"`

	// Until is when the next trial call is due. For an operator's suspension it is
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

// Gates returns those of the named engines that are suspended or have a quota,
// in order of name, with times in the stats' zone. It needs no more rights than
// [Reader.Read]. If a key is damaged or may not be read, it returns none.
//
// With no names it returns all such engines, for which it needs HGETALL.
func (r *Reader) Gates(ctx context.Context, engines []string) ([]Gate, error) {
	notes, err := gatestore.New(r.conn, r.layout).Read(ctx, slices.Compact(slices.Sorted(slices.Values(engines))))
	var quotas map[string][]Quota
	if err == nil {
		quotas, err = r.quotas(ctx, engines)
	}
	if len(engines) > 0 && gatestore.Unreadable(err) {
		return nil, nil
	} else if err != nil {
		return nil, readError(err)
	}

	byName := map[string]Gate{}
	for name, q := range quotas {
		byName[name] = Gate{Engine: name, Quotas: q}
	}
	now := time.Now().In(r.Location())
	for name, n := range notes {
		if s := suspensionOf(n, now); s != nil {
			byName[name] = Gate{name, s, quotas[name]}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Gate) int { return strings.Compare(a.Engine, b.Engine) }), nil
}

// suspensionOf returns the suspension that n shows, in now's zone, or nil.
func suspensionOf(n gatestore.Notes, now time.Time) *Suspension {
	zone := now.Location()
	if order := n.Order; now.Before(order.Until) {
		s := &Suspension{Since: order.At.In(zone), Operator: true}
		if end := order.End(); !end.IsZero() {
			s.Until = end.In(zone)
		}
		return s
	}
	if t, suspended := n.Suspension(now); suspended {
		return &Suspension{Since: t.Since.In(zone), Until: t.Until.In(zone), Status: t.Status, Reason: t.Reason}
	}
	return nil
}
