package otelsearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// WithCharge tells [Wrap] whose key each call uses, and what it is expected to
// cost. The gate takes that from the account's limits, and Wrap counts the credits
// that are billed. The default is one request and one credit, from the account
// that has the engine's name.
//
// Q must be the engine's query type, or Wrap returns an error. If charge panics or
// gives a number that is negative or over 10^9, the default stands in for it, and
// the fault goes to otel.Handle.
func WithCharge[Q any](charge func(context.Context, Q) engine.Charge) Option {
	return func(c *config) {
		if c.charge = chargeFunc[Q](charge); charge == nil {
			c.err = errors.New("the charge function is nil")
		}
	}
}

// maxCredits bounds one call's cost, so that sums stay exact in Valkey's scripts.
const maxCredits = 1_000_000_000

type chargeFunc[Q any] func(context.Context, Q) engine.Charge

func (chargeFunc[Q]) queryType() reflect.Type { return reflect.TypeFor[Q]() }

// anyChargeFunc is a chargeFunc of a query type that only Wrap can check.
type anyChargeFunc interface{ queryType() reflect.Type }

// chargeOf returns the function of WithCharge, or nil if there is none.
func chargeOf[Q any](c config) (chargeFunc[Q], error) {
	charge, ok := c.charge.(chargeFunc[Q])
	if !ok && c.charge != nil {
		return nil, fmt.Errorf("otelsearch: WithCharge takes queries of type %v, but the engine takes %v", c.charge.queryType(), charge.queryType())
	}
	return charge, nil
}

// estimate sets the call's charge, with every default filled in.
func (m *middleware[Q, R]) estimate(ctx context.Context, query Q, a *attempt) {
	defer m.survive("the charge function")
	c := &a.call.Charge
	*c = engine.Charge{Account: m.name, Requests: 1, Credits: 1}
	given := m.charge(ctx, query)
	c.Account = cmp.Or(given.Account, m.name)
	c.Requests, c.Credits = int(m.amount(int64(given.Requests), "requests")), m.amount(given.Credits, "credits")
}

func (m *meter) amount(n int64, unit string) int64 {
	if n < 0 || n > maxCredits {
		m.complain("a charge of %d %s is out of range; taken as 1", n, unit)
		return 1
	}
	return max(n, 1)
}

// charged reports whether the engine was wrapped with WithCharge.
func (a *attempt) charged() bool { return a.call != nil && a.call.Charge.Account != "" }

// isTenant reports whether a charged call used a key that is not the engine's
// only one: its account is someone else's, or one of several.
func (m *meter) isTenant(a *attempt) bool {
	account := a.call.Charge.Account
	several := m.record.SeveralAccounts(account)
	return account != m.name && (several || a.call.Undeclared)
}

// tenantLoss returns the column for a tenant's call with this verdict, or 0 if
// the tenant's key is not to blame.
func tenantLoss(v engine.Verdict) schema.Column {
	switch {
	case !callpath.BlamesAccount(v):
		return 0
	case v.Reason == engine.ReasonAuth:
		return schema.TenantAuth
	case v.Reason == engine.ReasonQuota:
		return schema.TenantQuota
	case v.Reason == engine.ReasonBadRequest:
		return schema.TenantBadRequest
	case v.Status == engine.StatusBlocked:
		return schema.TenantBlocked
	}
	return schema.TenantRateLimited
}
