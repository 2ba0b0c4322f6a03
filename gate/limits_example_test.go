package gate_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/gate"
)

type tenantQuery struct {
	Text, Tenant string
	OwnKey       bool // the tenant has brought its own key
}

// Tenants with no key share the house's plan. The others pay for themselves, and
// one's dead key stops nobody else.
func ExampleWithLimits_tenants() {
	tavily := engine.Func(func(_ context.Context, q tenantQuery) (int, error) {
		if q.Tenant == "lapsed" {
			return 0, &engine.HTTPError{StatusCode: 429, RetryAfter: 24 * time.Hour}
		}
		return 1, nil
	})
	describe := func(_ tenantQuery, results int) engine.Outcome { return engine.Outcome{Results: results} }

	g, err := gate.New(gate.WithURL(""), gate.WithLimits("house", gate.Limits{PerMinute: 100, PerMonth: 4}))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	search, err := otelsearch.Wrap("tavily", tavily, describe, otelsearch.WithGate(g),
		otelsearch.WithCharge(func(_ context.Context, q tenantQuery) engine.Charge {
			if q.OwnKey {
				return engine.Charge{Account: "tenant/" + q.Tenant, Credits: 2}
			}
			return engine.Charge{Account: "house", Credits: 2}
		}))
	if err != nil {
		panic(err)
	}

	for _, q := range []tenantQuery{{Tenant: "guest"}, {Tenant: "lapsed", OwnKey: true}, {Tenant: "paying", OwnKey: true}} {
		sent := 0
		for range 5 {
			if _, err := search.Search(context.Background(), q); !engine.IsRefusal(err) {
				sent++
			}
		}
		fmt.Println(q.Tenant, "sent", sent)
	}
	// Output:
	// guest sent 2
	// lapsed sent 1
	// paying sent 5
}

// Each key is an engine of a chain, so the second is used once the first is spent.
func ExampleWithLimits_keys() {
	braveWithKey := func(string) engine.Engine[engine.Query, engine.Response] {
		return engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
			return engine.Response{Results: []engine.Result{{URL: "https://go.dev/"}}}, nil
		})
	}
	keyOf := map[string]string{"brave/free": "FIRST", "brave/paid": "SECOND"}

	g, err := gate.New(gate.WithURL(""),
		gate.WithLimits("brave/free", gate.Limits{PerMonth: 2}),
		gate.WithLimits("brave/paid", gate.Limits{PerSecond: 20, PerMonth: 50_000}))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	var keys []engine.Engine[engine.Query, engine.Response]
	for _, name := range []string{"brave/free", "brave/paid"} {
		e, err := otelsearch.Wrap(name, braveWithKey(keyOf[name]), engine.Describe, otelsearch.WithGate(g))
		if err != nil {
			panic(err)
		}
		keys = append(keys, e)
	}
	chain, err := fallback.New(keys)
	if err != nil {
		panic(err)
	}

	for range 4 {
		answer, err := chain.Ask(context.Background(), engine.Query{Text: "go"})
		fmt.Println(answer.Engine, err)
	}
	// Output:
	// brave/free <nil>
	// brave/free <nil>
	// brave/paid <nil>
	// brave/paid <nil>
}
