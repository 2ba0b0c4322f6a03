package gate_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
)

func Example() {
	brave := engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return engine.Response{}, nil })

	g, err := gate.New(gate.WithLimits("brave", gate.Limits{PerSecond: 1, PerMonth: 2000}))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	search, err := otelsearch.Wrap("brave", brave, engine.Describe, otelsearch.WithGate(g))
	if err != nil {
		panic(err)
	}

	_, err = search.Search(context.Background(), engine.Query{})
	if refusal, ok := errors.AsType[*engine.RefusedError](err); ok {
		fmt.Println("not sent:", refusal.Cause, "until", refusal.Until)
	}
}
