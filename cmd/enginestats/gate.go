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
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) gateCommand() *cobra.Command {
	used := map[ledger.Period]*int64{ledger.Day: new(int64), ledger.Month: new(int64)}
	cmd := &cobra.Command{
		Use:     "gate [ENGINE...]",
		Short:   "Show suspensions and quotas, or set what an account has already used",
		Example: "  enginestats gate brave --used-month 1250",
		RunE: func(cmd *cobra.Command, names []string) error {
			counts := map[ledger.Period]int64{}
			for period, n := range used {
				switch flag := "used-" + string(period); {
				case !cmd.Flags().Changed(flag):
				case len(names) != 1:
					return fmt.Errorf("--%s needs the name of one account", flag)
				case *n < 0 || *n > ledger.MaxUsed:
					return fmt.Errorf("--%s is %d; want 0 to %s credits", flag, *n, printable.Count(ledger.MaxUsed))
				default:
					counts[period] = *n
				}
			}
			return a.action(func(ctx context.Context) error {
				if !a.isPresent {
					return errors.New("the gate keeps no history; leave out --day")
				}
				if len(counts) > 0 {
					if err := a.setUsed(ctx, names[0], counts); err != nil {
						return err
					}
				}
				return a.gate(ctx, names)
			})(cmd, names)
		},
	}
	for period, n := range used {
		cmd.Flags().Int64Var(n, "used-"+string(period), 0, "set the `credits` that the named account has used in its current "+string(period))
	}
	return cmd
}

// setUsed sets every count, or none if a quota is missing. It has a connection of
// its own, since a stats.Reader never writes.
func (a *app) setUsed(ctx context.Context, account string, counts map[ledger.Period]int64) error {
	conn, err := valkeyconn.Open(a.valkeyURL())
	if err != nil {
		return err
	}
	defer conn.Close()
	book := ledger.NewBook(conn, store.Layout{Prefix: a.flags.prefix})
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

func (a *app) gate(ctx context.Context, engines []string) error {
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
		return a.writeRows([]string{"engine", "suspended_for", "suspended_since", "next_trial", "period", "limit", "left", "runs_out", "resets", "account"},
			gateRows(gates, "", time.RFC3339, integer))
	}
	if len(gates) == 0 && len(engines) == 0 {
		a.say(fmt.Sprintf("no engine is suspended or has a quota under the prefix %q", a.flags.prefix))
	} else if len(gates) == 0 {
		a.say("no suspension or quota for " + list(engines))
	}
	return a.writeRows([]string{"ENGINE", "SUSPENDED FOR", "SINCE", "NEXT TRIAL", "QUOTA", "LIMIT", "LEFT", "RUNS OUT", "RESETS", "ACCOUNT"},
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
			rows = append(rows, slices.Concat(start, []string{q.Period, count(q.Limit), count(q.Left), when(q.RunsOut), when(q.Resets), q.Account}))
		}
		if len(g.Quotas) == 0 {
			rows = append(rows, append(start, none, none, none, none, none, none))
		}
	}
	return rows
}
