package fallback_test

import (
	"context"
	"fmt"
	"log"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
)

func Example() {
	ctx := context.Background()
	wrap := func(name string, results ...engine.Result) engine.Engine[engine.Query, engine.Response] {
		e, err := otelsearch.Wrap(name, engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
			return engine.Response{Results: results}, nil
		}), engine.Describe)
		if err != nil {
			log.Fatal(err)
		}
		return e
	}
	searxng, brave := wrap("searxng"), wrap("brave", engine.Result{URL: "https://go.dev/doc/"})

	chain, err := fallback.New([]engine.Engine[engine.Query, engine.Response]{searxng, brave})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := chain.Ask(ctx, engine.Query{Text: "go docs"})
	if err != nil {
		log.Fatal(err) // no engine answered
	}
	fmt.Println(answer.Engine, "found", answer.Result.Results[0].URL)
	for _, passed := range answer.Passed {
		fmt.Println(passed.Engine, "was", passed.Why)
	}
	// Output:
	// brave found https://go.dev/doc/
	// searxng was unaccepted
}
