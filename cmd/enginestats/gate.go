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
	"github.com/otelsearch/otelsearch/internal/ledger"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) gateCommand() *cobra.Command {
	used := map[ledger.Period]int64{}
	cmd := &cobra.Command{
		Use:     "gate [ENGINE...]",
		Short:   "Show suspensions and quotas, or set what an account has already used",
		Example: "  enginestats gate brave --used-month 1250",
		RunE:    a.action(func(ctx context.Context) error { return a.gate(ctx, used) }),
	}
	periods := []ledger.Period{ledger.Day, ledger.Month}
	for _, period := range periods {
		cmd.Flags().Int64("used-"+string(period), 0, "set the `credits` that the named account has used in its current "+string(period))
	}
	cmd.Args = func(_ *cobra.Command, names []string) error {
		for _, period := range periods {
			flag := "used-" + string(period)
			switch n, _ := cmd.Flags().GetInt64(flag); {
			case !cmd.Flags().Changed(flag):
			case len(names) != 1:
				return fmt.Errorf("--%s needs the name of one account", flag)
			case n < 0 || n > ledger.MaxUsed:
				return fmt.Errorf("--%s is %d; want 0 to %s credits", flag, n, printable.Count(ledger.MaxUsed))
			default:
				used[period] = n
			}
		}
		return nil
	}
	return cmd
}

// setUsed sets every count, or none if a quota is missing.
func (a *app) setUsed(ctx context.Context, account string, counts map[ledger.Period]int64) error {
	book := ledger.NewBook(a.conn, a.layout)
	usages, err := book.Usages(ctx, []string{account}, a.now)
	if err != nil {
		return err
	}
	for period := range counts {
		i := slices.IndexFunc(usages[account], func(u ledger.Usage) bool { return u.Period == period })
		if i < 0 {
			return fmt.Errorf("account %q has no quota for the %s; first start a replica that declares one", account, period)
		}
		if !slices.ContainsFunc(usages[account], func(u ledger.Usage) bool { return u.Period == period && u.Account == account }) {
			return fmt.Errorf("%q is an engine; name its account, such as %q", account, usages[account][i].Account)
		}
	}
	for period, used := range counts {
		if err := book.SetUsed(ctx, account, period, used); err != nil {
			return fmt.Errorf("setting what %q has used: %w", account, err)
		}
	}
	return nil
}

func (a *app) gate(ctx context.Context, used map[ledger.Period]int64) error {
	if !a.isPresent {
		return errors.New("the gate keeps no history; leave out --day")
	}
	if len(used) > 0 {
		if err := a.setUsed(ctx, a.args[0], used); err != nil {
			return err
		}
	}
	gates, err := a.reader.Gates(ctx, a.args)
	switch {
	case gatestore.Unreadable(err):
		return fmt.Errorf("%w; listing every engine needs +hgetall, but naming the engines does not", err)
	case err != nil:
		return err
	case a.format == formatJSON:
		return writeJSON(a.stdout, gates, func(g stats.Gate) ([]byte, error) { return json.Marshal(g) })
	case a.format == formatCSV:
		return a.writeRows("engine,suspended_for,suspended_since,next_trial,period,limit,left,runs_out,resets,account", gateRows(gates, time.RFC3339, integer))
	case len(gates) == 0 && len(a.args) == 0:
		a.say(fmt.Sprintf("no engine is suspended or has a quota under the prefix %q", a.layout.Prefix))
	case len(gates) == 0:
		a.say("no suspension or quota for " + list(a.args))
	}
	return a.writeRows("engine,suspended_for,since,next_trial,quota,limit,left,runs_out,resets,account", gateRows(gates, "Jan 2 15:04:05 MST", printable.Count))
}

// gateRows returns a row for each quota, and one for a suspended engine that has none.
func gateRows(gates []stats.Gate, layout string, count func(int64) string) (rows [][]string) {
	for _, g := range gates {
		start := []string{g.Engine, "", "", ""}
		if s := g.Suspension; s != nil {
			start = []string{g.Engine, s.Why(), formatTime(s.Since, layout), formatTime(s.Until, layout)}
		}
		for _, q := range g.Quotas {
			rows = append(rows, slices.Concat(start, []string{q.Period, count(q.Limit), count(q.Left), formatTime(q.RunsOut, layout), formatTime(q.Resets, layout), q.Account}))
		}
		if len(g.Quotas) == 0 {
			rows = append(rows, append(start, "", "", "", "", "", ""))
		}
	}
	return rows
}
