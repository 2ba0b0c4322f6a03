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
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Say which engines are degraded",
		Long: "Say which engines are degraded: failing, or worse than their own history.\n\n" +
			"The exit code is 0 if none is degraded, 1 if one is, and 2 if the check could not be made,\n" +
			"as when the stats have stopped.",
		Args: cobra.NoArgs,
		RunE: a.action(a.check),
	}
}

// history reads what package quality needs. Finding nothing is a failure: a
// check of the wrong database must not pass.
func (a *app) history(ctx context.Context) ([]stats.Day, error) {
	q := stats.Query{Days: quality.HistoryDays, HourDays: quality.HourDays}
	days, err := a.read(ctx, q)
	if err == nil && len(days) == 0 {
		err = a.whyNothing(ctx, q)
		if a.format == formatJSON {
			fmt.Fprintln(a.stdout, "[]")
		}
	}
	return days, err
}

// A report is what check prints about one engine.
type report struct {
	quality.Report
	Suspension *stats.Suspension `json:"suspension,omitempty"`
}

// withSuspensions adds those in force. None is kept from a past day.
func (a *app) withSuspensions(ctx context.Context, verdicts []quality.Report) ([]report, error) {
	reports, names := make([]report, len(verdicts)), make([]string, len(verdicts))
	for i, r := range verdicts {
		reports[i].Report, names[i] = r, r.Engine
	}
	if !a.isPresent || len(names) == 0 {
		return reports, nil
	}
	gates, err := a.reader.Gates(ctx, names)
	for _, g := range gates {
		if i, found := slices.BinarySearch(names, g.Engine); found {
			reports[i].Suspension = g.Suspension
		}
	}
	return reports, err
}

func (a *app) check(ctx context.Context) error {
	days, err := a.history(ctx)
	if err != nil {
		return err
	}
	assessment := quality.Assess(days, a.now)
	reports, err := a.withSuspensions(ctx, assessment.Reports)
	if err != nil {
		return err
	}
	switch a.format {
	case formatJSON:
		err = writeJSON(a.stdout, reports, func(r report) ([]byte, error) {
			r.Engine = jsonName(r.Engine)
			return json.Marshal(r)
		})
	case formatCSV:
		err = a.writeRows([]string{"engine", "state", "signal", "value", "usual", "since", "text", "reason"}, findingRows(reports))
	case formatTable:
		err = a.writeRows([]string{"ENGINE", "STATE", "FINDINGS"}, verdictRows(reports))
	}
	switch {
	case err != nil:
		return err
	case assessment.Stopped != nil:
		return errors.New(assessment.Stopped.Text + " Check that the writers are running, and can reach this Valkey.")
	case slices.ContainsFunc(reports, func(r report) bool { return r.State == quality.Degraded }):
		return errDegraded
	default:
		return nil
	}
}

// findingRows has a row for each finding, and for each engine without one.
func findingRows(reports []report) (rows [][]string) {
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

// verdictRows lists the engines with findings first.
func verdictRows(reports []report) [][]string {
	var degraded, others [][]string
	for _, r := range reports {
		rows := &others
		add := func(text string) { *rows = append(*rows, []string{r.Engine, string(r.State), text}) }
		if len(r.Findings) > 0 {
			rows = &degraded
		} else {
			add(unjudged(r.Unjudged))
		}
		for _, f := range r.Findings {
			add(f.Text)
		}
		if r.Suspension != nil {
			add("It is " + r.Suspension.String() + ".")
		}
		for _, f := range r.Recovered {
			add("Recovered: " + f.Text)
		}
	}
	return append(degraded, others...)
}

// unjudged says which signals have no verdict, grouped by reason.
func unjudged(all []quality.Unjudged) string {
	if len(all) == 0 {
		return "none"
	}
	var reasons []string
	signals := map[string][]string{}
	for _, u := range all {
		if signals[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		signals[u.Reason] = append(signals[u.Reason], strings.ToLower(u.Signal.Label()))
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
