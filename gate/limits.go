package gate

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/ledger"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// Limits are what a provider's plan allows one account, for all replicas and
// engines together. Zero means no limit. docs/limits.md has the rules in full.
type Limits struct {
	// PerSecond spaces requests evenly, and may be less than one. A call waits for
	// its turn if its deadline allows, and is otherwise refused at once.
	PerSecond float64

	// PerMinute and PerHour bound the requests in any such span, which may all go at
	// once. Later calls wait for a turn, as for PerSecond.
	PerMinute, PerHour int64

	// PerDay and PerMonth are quotas of credits. A call costs one, unless
	// otelsearch.WithCharge or its outcome says otherwise. A call that never
	// reached the provider is refunded.
	PerDay, PerMonth int64

	// RenewsOn is the day on which PerMonth starts afresh, or 0 for the 1st. A month
	// that is too short renews on its last day.
	RenewsOn int

	// Location is where the account's days end, or nil for that of [WithLocation].
	Location *time.Location

	// BillsFailures keeps the charge for a 4xx or 5xx answer or a gRPC error, which is
	// otherwise refunded. A timeout, a cancelled call, an answer that could not be read
	// and any other failure that shows no status always stay charged.
	BillsFailures bool
}

// WithLimits declares the limits of an account. A call's account is its engine's
// name, unless otelsearch.WithCharge names another. An account that is not
// declared has no limits.
//
// Every replica should declare the same limits. The gate logs a warning about
// limits that no call uses, which points to a mistyped name.
func WithLimits(account string, l Limits) Option {
	return func(c *config) { c.limits[account] = append(c.limits[account], l) }
}

// plans returns the declared limits, or what is wrong with them.
func (c *config) plans() (map[string]ledger.Plan, error) {
	plans := map[string]ledger.Plan{}
	for _, name := range slices.Sorted(maps.Keys(c.limits)) {
		if err := schema.CheckName(name); err != nil {
			return nil, fmt.Errorf("WithLimits: the account's name %w", err)
		}
		if len(c.limits[name]) > 1 {
			return nil, fmt.Errorf("limits for %q are given twice; put them all in one Limits", name)
		}
		plans[name] = ledger.Plan(c.limits[name][0])
		if err := plans[name].Check(); err != nil {
			return nil, fmt.Errorf("limits for %q: %w", name, err)
		}
	}
	return plans, nil
}
