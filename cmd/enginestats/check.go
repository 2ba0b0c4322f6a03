package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Say which engines are degraded",
		Long: "Say which engines are degraded: failing, suspended, out of quota, or worse than their own history.\n\n" +
			"The exit code is 0 if none is degraded, 1 if one is, and 2 if the check could not be made,\n" +
			"as when the stats have stopped. An engine that an operator suspended is paused, not degraded.",
		Args: cobra.NoArgs,
		RunE: a.action(a.check),
	}
}

// assess judges every engine as a Watcher does, but as of --day. Finding no stats
// is a failure, since a check of the wrong database must not pass.
func (a *app) assess(ctx context.Context) (none quality.Assessment, gates []stats.Gate, err error) {
	q := stats.Query{Days: quality.HistoryDays, HourDays: quality.HourDays}
	days, err := a.read(ctx, q)
	if err != nil {
		return none, nil, err
	}
	if len(days) == 0 {
		if a.format == formatJSON {
			fmt.Fprintln(a.stdout, "[]")
		}
		return none, nil, a.whyNothing(ctx, nil, q.Days)
	}
	if a.isPresent { // the gate keeps no history
		var names []string
		for i := range days {
			names = append(names, days[i].Engine)
		}
		if gates, err = a.reader.Gates(ctx, slices.Compact(names)); err != nil {
			return none, nil, err
		}
	}
	return quality.Assess(days, a.now, gates...), gates, nil
}

// A report is what check prints about one engine in JSON.
type report struct {
	quality.Report
	Suspension *stats.Suspension `json:"suspension,omitempty"`
}

func (a *app) check(ctx context.Context) error {
	assessment, gates, err := a.assess(ctx)
	if err != nil {
		return err
	}
	reports := assessment.Reports
	switch a.format {
	case formatJSON:
		suspensions := map[string]*stats.Suspension{}
		for _, g := range gates {
			suspensions[g.Engine] = g.Suspension
		}
		err = writeJSON(a.stdout, reports, func(r quality.Report) ([]byte, error) {
			suspension := suspensions[r.Engine]
			r.Engine = jsonName(r.Engine)
			return json.Marshal(report{r, suspension})
		})
	case formatCSV:
		err = a.writeRows("engine,state,signal,value,usual,since,text,reason", findingRows(reports))
	case formatTable:
		err = a.writeRows("engine,state,findings", stateRows(reports, a.now))
	}
	for _, w := range assessment.Warnings {
		a.say(watch.Change{Kind: watch.QuotaLow, Engine: w.Account, Text: w.Text}.String())
	}
	switch {
	case err != nil:
		return err
	case assessment.Stopped != nil:
		return errors.New(assessment.Stopped.Text + " Check that the writers are running, and can reach this Valkey.")
	case slices.ContainsFunc(reports, func(r quality.Report) bool { return r.State == quality.Degraded }):
		return errDegraded
	default:
		return nil
	}
}

// findingRows has a row for each finding, and for each engine without one.
func findingRows(reports []quality.Report) (rows [][]string) {
	for _, r := range reports {
		for _, f := range r.Findings {
			rows = append(rows, []string{
				r.Engine, string(r.State), f.Signal.String(), decimal(f.Value), decimal(f.Usual), f.Since.Format(time.RFC3339), f.Text, f.Reason,
			})
		}
		if len(r.Findings) == 0 {
			rows = append(rows, []string{r.Engine, string(r.State), "", "", "", "", "", ""})
		}
	}
	return rows
}

// stateRows lists the engines with an open incident first.
func stateRows(reports []quality.Report, now time.Time) [][]string {
	var open, others [][]string
	for _, r := range reports {
		row := func(text string) []string { return []string{r.Engine, string(r.State), text} }
		if i := r.Current(); i != nil {
			open = append(open, row(i.Text))
			continue
		}
		others = append(others, row(unjudged(r.Unjudged)))
		for _, i := range slices.Backward(r.Incidents) {
			if !i.Operator && now.Sub(i.End) <= 24*time.Hour {
				others = append(others, row("Recovered: "+i.Text))
				break
			}
		}
	}
	return append(open, others...)
}

// unjudged says which signals could not be judged, grouped by reason.
func unjudged(all []quality.Unjudged) string {
	if len(all) == 0 {
		return "none"
	}
	var reasons []string
	signals := map[string][]string{}
	for _, u := range all {
		if signals[u.Why()] == nil {
			reasons = append(reasons, u.Why())
		}
		signals[u.Why()] = append(signals[u.Why()], strings.ToLower(u.Signal.Label()))
	}
	for i, reason := range reasons {
		which := strings.Join(signals[reason], ", ")
		if len(signals[reason]) > 3 {
			which = fmt.Sprint(len(signals[reason]), " signals")
		}
		reasons[i] = which + " (" + reason + ")"
	}
	return "none; not judged: " + strings.Join(reasons, "; ")
}
