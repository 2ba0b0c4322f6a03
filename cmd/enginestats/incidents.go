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
	cmd := &cobra.Command{
		Use:     "incidents",
		Short:   "List each incident, with its reason and the calls that it lost",
		Example: "  enginestats incidents --days 30 --engine brave",
	}
	q := addSelection(cmd, "7", quality.HistoryDays)
	cmd.RunE = a.action(func(ctx context.Context) error { return a.incidents(ctx, *q) })
	return cmd
}

func (a *app) incidents(ctx context.Context, q stats.Query) error {
	assessment, _, err := a.assess(ctx) // of every engine, since each is judged beside its peers
	if err != nil {
		return err
	}
	year, month, date := a.now.Date()
	since := store.Layout{Location: a.now.Location()}.Date(year, month, date+1-q.Days)
	incidents := slices.DeleteFunc(assessment.Incidents(since), func(i quality.Incident) bool {
		return len(q.Engines) > 0 && !slices.Contains(q.Engines, i.Engine)
	})

	unknown := slices.DeleteFunc(q.Engines, func(name string) bool {
		return slices.ContainsFunc(assessment.Reports, func(r quality.Report) bool { return r.Engine == name })
	})
	if len(unknown) > 0 {
		a.say(a.whyNothing(ctx, unknown, quality.HistoryDays).Error())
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
	var rows [][]string
	if a.format == formatCSV {
		for _, i := range incidents {
			rows = append(rows, []string{i.Engine, i.Start.Format(time.RFC3339), formatTime(i.End, time.RFC3339), integer(i.Lost), integer(i.Calls), i.Reason, strconv.FormatBool(i.Operator), i.Text})
		}
		return a.writeRows("engine,start,end,lost,calls,reason,operator,text", rows)
	}
	const layout = "2006-01-02 15:04 MST"
	for _, i := range incidents {
		end := cmp.Or(formatTime(printable.CeilMinute(i.End), layout), "open")
		rows = append(rows, []string{i.Engine, i.Start.Format(layout), end, printable.Count(i.Lost), printable.Count(i.Calls), i.Reason, i.Text})
	}
	return a.writeRows("engine,start,end,lost,calls,reason,text", rows)
}
