package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) showCommand() *cobra.Command {
	var (
		q              stats.Query
		chosen         selection
		hours, minutes bool
	)
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print each engine's stats by day",
		Example: "  enginestats show --days 7 --engine brave\n  enginestats show --day yesterday --hours --format csv",
		Args:    noArguments,
		PreRunE: func(*cobra.Command, []string) (err error) {
			if q, err = chosen.query(stats.MaxDays); err != nil {
				return err
			}
			if hours || minutes {
				q.HourDays = q.Days
			}
			return nil
		},
		RunE: a.action(func(ctx context.Context) error {
			switch {
			case hours:
				return a.show(ctx, q, byHour, hoursOf)
			case minutes:
				return a.show(ctx, q, byMinute, minutesOf)
			default:
				return a.show(ctx, q, byDay, wholeDay)
			}
		}),
	}
	chosen.addFlags(cmd, "1")
	cmd.Flags().BoolVar(&hours, "hours", false, "show each hour, in place of each day")
	cmd.Flags().BoolVar(&minutes, "minutes", false, "show each minute of the last three hours, in place of each day")
	cmd.MarkFlagsMutuallyExclusive("hours", "minutes")
	return cmd
}

func (a *app) show(ctx context.Context, q stats.Query, v view, recordsOf func(*stats.Day) []record) error {
	days, err := a.read(ctx, q)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(q.Engines), func(name string) bool {
		return slices.ContainsFunc(days, func(d stats.Day) bool { return d.Engine == name })
	})
	if len(days) == 0 || len(missing) > 0 {
		a.say(a.whyNothing(ctx, stats.Query{Engines: missing, Days: q.Days}).Error())
	}

	var sixFields int
	records := make([]record, 0, len(days))
	for i := range days {
		if records = append(records, recordsOf(&days[i])...); days[i].Detail == nil {
			sixFields++
		}
	}
	err = a.writeRecords(v, records)
	if sixFields > 0 && (a.format == formatTable || q.HourDays > 0) {
		a.say(fmt.Sprintf("%d of %d engine-days have only the six fields, which cannot tell hours, percentiles, "+
			"blocks, reasons, or empty, partial and off-topic answers", sixFields, len(days)))
	}
	return err
}

func wholeDay(d *stats.Day) []record { return []record{*d} }

func hoursOf(d *stats.Day) (records []record) {
	for _, hour := range cmp.Or(d.Detail, new(stats.Detail)).Hours {
		records = append(records, record{Engine: d.Engine, Start: hour.Start, Detail: &stats.Detail{Counts: hour.Counts}})
	}
	return records
}

func minutesOf(d *stats.Day) (records []record) {
	for _, minute := range cmp.Or(d.Detail, new(stats.Detail)).Minutes {
		records = append(records, record{Engine: d.Engine, Start: minute.Start, Detail: &stats.Detail{Counts: minute.Counts}})
	}
	return records
}

func (a *app) writeRecords(v view, records []record) error {
	if a.format == formatJSON {
		return writeJSON(a.stdout, records, v.marshal)
	}
	heading, columns, unknown := []string{"engine", v.period}, slices.Concat(v.totals, v.detail), ""
	for _, c := range signalColumns {
		columns = append(columns, column{"signal_" + c.name, c.value})
	}
	if a.format == formatTable {
		heading, columns, unknown = []string{"ENGINE", strings.ToUpper(v.period)}, v.table, "-"
	}
	for _, c := range columns {
		heading = append(heading, c.name)
	}
	rows := make([][]string, len(records))
	for i := range records {
		r := &records[i]
		rows[i] = append(make([]string, 0, len(heading)), r.Engine, r.Start.Format(v.layout))
		for _, c := range columns {
			rows[i] = append(rows[i], cmp.Or(c.value(r), unknown))
		}
	}
	return a.writeRows(heading, rows)
}

// marshal writes a record as a JSON object with the order of CSV.
func (v view) marshal(r record) ([]byte, error) {
	name, err := json.Marshal(jsonName(r.Engine))
	object := fmt.Appendf(make([]byte, 0, 2048), `{"engine":%s,%q:%q`, name, v.period, r.Start.Format(v.layout))
	fields := func(before string, columns []column) {
		for _, c := range columns {
			for _, text := range [...]string{before, `"`, c.name, `":`, cmp.Or(c.value(&r), "null")} {
				object = append(object, text...)
			}
			before = ","
		}
	}
	fields(",", v.totals)
	if r.Detail == nil {
		object = append(object, `,"detail":null`...)
	} else {
		fields(`,"detail":{`, v.detail)
		object = append(object, '}')
	}
	fields(`,"signals":{`, signalColumns)
	return append(object, "}}"...), err
}
