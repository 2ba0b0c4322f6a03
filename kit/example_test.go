package kit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/kit"
)

func Example() {
	ctx := context.Background()
	brave := engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
		return engine.Response{Results: []engine.Result{{Title: "Sea otters"}}}, nil
	})

	k, err := kit.Open(kit.Config{ // uses $VALKEY_URL
		Limits:  map[string]gate.Limits{"brave": {PerSecond: 1, PerMonth: 2000}},
		Webhook: os.Getenv("WEBHOOK_URL"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer k.Close(ctx)
	http.Handle("/stats/", k.Dashboard())

	// brave has a Search(ctx, engine.Query) (engine.Response, error) method, and so has web.
	web, err := kit.Wrap(k, "brave", brave, engine.Describe)
	if err != nil {
		panic(err)
	}

	answer, err := web.Search(ctx, engine.Query{Text: "otters"})
	fmt.Println(answer.Results[0].Title, err)
	// Output: Sea otters <nil>
}
