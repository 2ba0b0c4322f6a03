package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A breakdown is a titled panel of figures.
type breakdown struct {
	Title, Note string
	Figures     []figure
}

// A figure is a named number. Its Share, if any, is drawn as a bar.
type figure struct {
	Name, Value, Share string
	Notes              []string
}

// A part is a named count within a whole.
type part struct {
	name string
	n    int64
}

// breakdowns returns the panels that have something to show for a period, given
// its sum and the days that it overlaps.
func breakdowns(d *stats.Detail, days []stats.Day) []breakdown {
	backup, tenant := d.Backup, d.Tenant
	refusals := append(byName[engine.Cause](d.Refused[:]), part{"by an operator", d.Paused})
	refusals[engine.CauseSuspended].n -= d.Paused
	return slices.DeleteFunc([]breakdown{
		{"Calls by outcome", "", shares(byName[engine.Status](d.ByStatus[:]))},
		{"Failures by reason", "", shares(byName[engine.Reason](d.ByReason[:]))},
		{"Refused before dispatch", "", shares(refusals)},
		{"Latency", "", percentiles(d)},
		{"In fallback chains", "A chain used this engine’s answer, or passed it over for the reason shown.",
			shares(append([]part{{"answer used", d.Chained.Answered}}, passedOver(d.Chained)...))},
		{"Calls as a backup", "An earlier engine of a chain had not answered these queries, so they are harder than most.",
			shares([]part{{"with results", backup.OK - backup.Empty}, {"empty", backup.Empty}, {"no answer", backup.Calls - backup.OK}})},
		{"Failures of tenants’ keys", "These calls do not count against the engine.",
			shares([]part{{"auth", tenant.Auth}, {"quota", tenant.Quota}, {"rate limited", tenant.RateLimited}, {"blocked", tenant.Blocked}, {"bad request", tenant.BadRequest}, {"refused", tenant.Refused}})},
		credits(days),
	}, func(b breakdown) bool { return len(b.Figures) == 0 })
}

func passedOver(c stats.ChainResults) []part {
	return []part{{"refused", c.Refused}, {"failed", c.Failed}, {"not accepted", c.Unaccepted}, {"late", c.Late}}
}

// credits lists each day's credits, latest first. It has no figures if no day has any.
func credits(days []stats.Day) breakdown {
	var parts []part
	for _, d := range slices.Backward(days) {
		if d.Detail != nil {
			parts = append(parts, part{d.Start.Format(dayLayout), d.Detail.Credits})
		}
	}
	return breakdown{"Credits by day", printable.Count(total(parts)) + " in all.", shares(parts)}
}

func percentiles(d *stats.Detail) (figures []figure) {
	for _, rank := range [...]float64{50, 95, 99} {
		if took, ok := d.Percentile(rank); ok {
			figures = append(figures, figure{Name: fmt.Sprint("p", rank), Value: quality.Latency.Format(float64(took) / float64(time.Millisecond))})
		}
	}
	return figures
}

// byName names the counts of an array that is indexed by the enumeration E.
func byName[E ~uint8](counts []int64) (parts []part) {
	for i, n := range counts {
		parts = append(parts, part{words(fmt.Sprint(E(i))), n})
	}
	return parts
}

// shares returns a figure for each part that is not zero.
func shares(parts []part) (figures []figure) {
	whole := float64(max(total(parts), 1))
	for _, p := range parts {
		if p.n > 0 {
			figures = append(figures, figure{Name: p.name, Value: printable.Count(p.n), Share: percent(float64(p.n) / whole)})
		}
	}
	return figures
}

func total(parts []part) (n int64) {
	for _, p := range parts {
		n += p.n
	}
	return n
}
