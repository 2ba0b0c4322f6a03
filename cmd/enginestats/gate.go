package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) gateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gate [ENGINE...]",
		Short: "Show which engines are suspended, and what is left of their quotas",
		RunE: func(cmd *cobra.Command, engines []string) error {
			return a.action(func(ctx context.Context) error { return a.gate(ctx, engines) })(cmd, engines)
		},
	}
}

func (a *app) gate(ctx context.Context, engines []string) error {
	if !a.isPresent {
		return errors.New("the gate keeps no history; leave out --day")
	}
	gates, err := a.reader.Gates(ctx, engines)
	if gatestore.Unreadable(err) {
		return fmt.Errorf("%w; listing every engine needs +hgetall, but naming the engines does not", err)
	} else if err != nil {
		return err
	}
	switch a.format {
	case formatJSON:
		return writeJSON(a.stdout, gates, func(g stats.Gate) ([]byte, error) { return json.Marshal(g) })
	case formatCSV:
		return a.writeRows([]string{"engine", "suspended_for", "suspended_since", "next_trial", "period", "limit", "left", "runs_out", "resets"},
			gateRows(gates, "", time.RFC3339, integer))
	}
	if len(gates) == 0 && len(engines) == 0 {
		a.say(fmt.Sprintf("no engine is suspended or has a quota under the prefix %q", a.flags.prefix))
	} else if len(gates) == 0 {
		a.say("no suspension or quota for " + list(engines))
	}
	return a.writeRows([]string{"ENGINE", "SUSPENDED FOR", "SINCE", "NEXT TRIAL", "QUOTA", "LIMIT", "LEFT", "RUNS OUT", "RESETS"},
		gateRows(gates, "-", "Jan 2 15:04:05 MST", printable.Count))
}

// gateRows returns a row for each quota, and one for a suspended engine that has none.
func gateRows(gates []stats.Gate, none, layout string, count func(int64) string) (rows [][]string) {
	when := func(t time.Time) string {
		if t.IsZero() {
			return none
		}
		return t.Format(layout)
	}
	for _, g := range gates {
		start := []string{g.Engine, none, none, none}
		if s := g.Suspension; s != nil {
			start = []string{g.Engine, s.Why(), when(s.Since), when(s.Until)}
		}
		for _, q := range g.Quotas {
			rows = append(rows, slices.Concat(start, []string{q.Period, count(q.Limit), count(q.Left), when(q.RunsOut), when(q.Resets)}))
		}
		if len(g.Quotas) == 0 {
			rows = append(rows, append(start, none, none, none, none, none))
		}
	}
	return rows
}
