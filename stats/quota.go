package stats

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/internal/ledger"
)

// A Quota is an account's declared credits for a day or a month. Engines that
// share an account each list its quotas.
type Quota struct {
	Account string    `json:"account"`
	Period  string    `json:"period"` // "day" or "month"
	Limit   int64     `json:"limit"`
	Left    int64     `json:"left"`
	Resets  time.Time `json:"resets"`

	// RunsOut is by the period's pace or the recent one, whichever is faster. It is
	// zero if the quota lasts until Resets, or nothing is left.
	RunsOut time.Time `json:"runs_out,omitzero"`
}

// quotas returns the quotas of the named engines, or of all if none is named. Each
// engine's are in order of account, the day's before the month's.
func (r *Reader) quotas(ctx context.Context, engines []string) (map[string][]Quota, error) {
	now := time.Now().In(r.Location())
	usages, err := ledger.NewBook(r.conn, r.layout).Usages(ctx, engines, now)
	quotas := map[string][]Quota{}
	for engine, all := range usages {
		for _, u := range all {
			quotas[engine] = append(quotas[engine], Quota{
				Account: u.Account, Period: string(u.Period), Limit: u.Limit, Left: max(u.Limit-u.Used, 0),
				Resets: u.Resets.In(now.Location()), RunsOut: u.RunsOut(now),
			})
		}
	}
	return quotas, err
}
