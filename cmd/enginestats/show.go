package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print each engine's stats by day",
		Example: "  enginestats show --days 7 --engine brave\n  enginestats show --day yesterday --hours --format csv",
	}
	q := addSelection(cmd, "1", stats.MaxDays)
	hours := cmd.Flags().Bool("hours", false, "show each hour, in place of each day")
	minutes := cmd.Flags().Bool("minutes", false, "show each minute of the last three hours, in place of each day")
	cmd.MarkFlagsMutuallyExclusive("hours", "minutes")
	cmd.RunE = a.action(func(ctx context.Context) error {
		switch {
		case *hours:
			return a.show(ctx, *q, hour)
		case *minutes:
			return a.show(ctx, *q, minute)
		default:
			return a.show(ctx, *q, day)
		}
	})
	return cmd
}

func (a *app) show(ctx context.Context, q stats.Query, by period) error {
	if by != day {
		q.HourDays = q.Days
	}
	days, err := a.read(ctx, q)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(q.Engines, func(name string) bool {
		return slices.ContainsFunc(days, func(d stats.Day) bool { return d.Engine == name })
	})
	if len(days) == 0 || len(missing) > 0 {
		a.say(a.whyNothing(ctx, missing, q.Days).Error())
	}

	var parts []stats.Day
	var totalsOnly int
	for _, d := range days {
		if parts = append(parts, split(d, by)...); d.Detail == nil {
			totalsOnly++
		}
	}
	err = a.writeStats(parts, by)
	if totalsOnly > 0 && (a.format == formatTable || by != day) {
		a.say(fmt.Sprintf("%d of %d engine-days have only the six fields, which cannot tell hours, percentiles, "+
			"blocks, reasons, or empty, partial and off-topic answers", totalsOnly, len(days)))
	}
	return err
}

// split returns a day as it is, or each of its hours or minutes in the form of a day.
func split(d stats.Day, by period) (parts []stats.Day) {
	add := func(start time.Time, c stats.Counts) {
		parts = append(parts, stats.Day{Engine: d.Engine, Start: start, Detail: &stats.Detail{Counts: c}})
	}
	switch {
	case by == day:
		return []stats.Day{d}
	case by == hour && d.Detail != nil:
		for _, h := range d.Detail.Hours {
			add(h.Start, h.Counts)
		}
	case by == minute && d.Detail != nil:
		for _, m := range d.Detail.Minutes {
			add(m.Start, m.Counts)
		}
	}
	return parts
}

func (a *app) writeStats(parts []stats.Day, by period) error {
	layout := time.RFC3339
	if by == day {
		layout = time.DateOnly
	}
	r := row{period: by}
	if a.format == formatJSON {
		var line []byte
		return writeJSON(a.stdout, parts, func(d stats.Day) ([]byte, error) {
			name, err := json.Marshal(jsonName(d.Engine))
			line = fmt.Appendf(line[:0], `{"engine":%s,%q:%q`, name, by, d.Start.Format(layout))
			line = appendMembers(line, ",", r.fill(d, (*row).addTotals))
			if d.Detail == nil {
				line = append(line, `,"detail":null`...)
			} else {
				line = append(appendMembers(line, `,"detail":{`, r.fill(d, (*row).addDetail)), '}')
			}
			line = appendMembers(line, `,"signals":{`, r.fill(d, func(r *row) { r.addSignals("", quality.Signals()...) }))
			return append(line, "}}"...), err
		})
	}
	add := (*row).addCSV
	if a.format == formatTable {
		add = (*row).addTable
	}
	heading, rows := "engine,"+string(by), make([][]string, len(parts))
	for _, c := range r.fill(stats.Day{}, add) {
		heading += "," + c.name
	}
	for i, d := range parts {
		cells := r.fill(d, add)
		rows[i] = append(make([]string, 0, 2+len(cells)), d.Engine, d.Start.Format(layout))
		for _, c := range cells {
			rows[i] = append(rows[i], c.text)
		}
	}
	return a.writeRows(heading, rows)
}

// appendMembers appends cells as members of a JSON object, the first after opening.
func appendMembers(object []byte, opening string, cells []cell) []byte {
	for _, c := range cells {
		for _, text := range [...]string{opening, `"`, c.name, `":`, cmp.Or(c.text, "null")} {
			object = append(object, text...)
		}
		opening = ","
	}
	return object
}
