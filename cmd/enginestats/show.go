package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

	var records []record
	var sixFields int
	for _, d := range days {
		if records = append(records, split(d, by)...); d.Detail == nil {
			sixFields++
		}
	}
	err = a.writeRecords(records, by)
	if sixFields > 0 && (a.format == formatTable || by != day) {
		a.say(fmt.Sprintf("%d of %d engine-days have only the six fields, which cannot tell hours, percentiles, "+
			"blocks, reasons, or empty, partial and off-topic answers", sixFields, len(days)))
	}
	return err
}

// split returns a day as one record, or as a record for each of its hours or minutes.
func split(d stats.Day, by period) (records []record) {
	add := func(start time.Time, c stats.Counts) {
		records = append(records, record{stats.Day{Engine: d.Engine, Start: start, Detail: &stats.Detail{Counts: c}}, by})
	}
	switch {
	case by == day:
		return []record{{d, day}}
	case by == hour && d.Detail != nil:
		for _, h := range d.Detail.Hours {
			add(h.Start, h.Counts)
		}
	case by == minute && d.Detail != nil:
		for _, m := range d.Detail.Minutes {
			add(m.Start, m.Counts)
		}
	}
	return records
}

func (a *app) writeRecords(records []record, by period) error {
	layout := time.RFC3339
	if by == day {
		layout = time.DateOnly
	}
	if a.format == formatJSON {
		return writeJSON(a.stdout, records, func(r record) ([]byte, error) {
			name, err := json.Marshal(jsonName(r.Engine))
			start, detail := strconv.Quote(r.Start.Format(layout)), cell{name: "detail"}
			if r.Detail != nil {
				detail.text = object(r.detail())
			}
			signals := cell{"signals", object(r.signals("", quality.Signals()...))}
			return []byte(object(slices.Concat([]cell{{"engine", string(name)}, {string(by), start}}, r.totals(), []cell{detail, signals}))), err
		})
	}
	cells := (*record).csv
	if a.format == formatTable {
		cells = (*record).table
	}
	columns := cells(&record{period: by})
	heading, rows := "engine,"+string(by), make([][]string, len(records))
	for _, c := range columns {
		heading += "," + c.name
	}
	for i, r := range records {
		rows[i] = append(make([]string, 0, 2+len(columns)), r.Engine, r.Start.Format(layout))
		for _, c := range cells(&r) {
			rows[i] = append(rows[i], c.text)
		}
	}
	return a.writeRows(heading, rows)
}

// object returns a JSON object with the order of CSV. The cells' texts are JSON.
func object(cells []cell) string {
	members := make([]string, len(cells))
	for i, c := range cells {
		members[i] = `"` + c.name + `":` + cmp.Or(c.text, "null")
	}
	return "{" + strings.Join(members, ",") + "}"
}
