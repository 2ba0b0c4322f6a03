package main

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) incidentsCommand() *cobra.Command {
	var chosen selection
	var q stats.Query
	cmd := &cobra.Command{
		Use:     "incidents",
		Short:   "List each incident, with its reason and the calls that it lost",
		Example: "  enginestats incidents --days 30 --engine brave",
		Args:    noArguments,
		PreRunE: func(*cobra.Command, []string) (err error) {
			q, err = chosen.query(quality.HistoryDays)
			return err
		},
		RunE: a.action(func(ctx context.Context) error { return a.incidents(ctx, q) }),
	}
	chosen.addFlags(cmd, "7")
	return cmd
}

func (a *app) incidents(ctx context.Context, q stats.Query) error {
	assessment, _, err := a.assess(ctx) // of every engine, since each is judged beside its peers
	if err != nil {
		return err
	}
	layout := store.Layout{Location: a.now.Location()}
	since := layout.Day(a.now)
	for range q.Days - 1 {
		since = layout.PreviousDay(since)
	}
	incidents := slices.DeleteFunc(assessment.Incidents(since), func(i quality.Incident) bool {
		return len(q.Engines) > 0 && !slices.Contains(q.Engines, i.Engine)
	})

	unknown := slices.DeleteFunc(q.Engines, func(name string) bool {
		return slices.ContainsFunc(assessment.Reports, func(r quality.Report) bool { return r.Engine == name })
	})
	if len(unknown) > 0 {
		a.say(a.whyNothing(ctx, stats.Query{Engines: unknown, Days: quality.HistoryDays}).Error())
	} else if len(incidents) == 0 {
		a.say("no incident since " + since.Format(time.DateOnly))
	}
	if assessment.Stopped != nil {
		a.say(assessment.Stopped.Text + " No later incident can be known.")
	}
	return a.writeIncidents(incidents)
}

func (a *app) writeIncidents(incidents []quality.Incident) error {
	if a.format == formatJSON {
		return writeJSON(a.stdout, incidents, func(i quality.Incident) ([]byte, error) {
			i.Engine = jsonName(i.Engine)
			return json.Marshal(i)
		})
	}
	heading := []string{"engine", "start", "end", "lost", "calls", "reason", "operator", "text"}
	if a.format == formatTable {
		heading = []string{"ENGINE", "START", "END", "LOST", "CALLS", "REASON", "TEXT"}
	}
	var rows [][]string
	for _, i := range incidents {
		span := func(layout, open string) []string {
			if i.Open() {
				return []string{i.Engine, i.Start.Format(layout), open}
			}
			return []string{i.Engine, i.Start.Format(layout), i.End.Format(layout)}
		}
		if a.format == formatTable {
			i.End = printable.End(i.End)
			rows = append(rows, append(span("2006-01-02 15:04 MST", "open"), printable.Count(i.Lost), printable.Count(i.Calls), cmp.Or(i.Reason, "-"), i.Text))
		} else {
			rows = append(rows, append(span(time.RFC3339, ""), integer(i.Lost), integer(i.Calls), i.Reason, strconv.FormatBool(i.Operator), i.Text))
		}
	}
	return a.writeRows(heading, rows)
}
