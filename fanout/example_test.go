package fanout_test

import (
	"context"
	"fmt"
	"log"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
)

func Example() {
	ctx := context.Background()
	brave := returning("https://go.dev/doc/", "https://go.dev/blog")
	mojeek := returning("https://example.com/go", "http://www.go.dev/doc?utm_source=feed")

	group, err := fanout.New(map[string]engine.Engine[engine.Query, engine.Response]{
		"brave":  brave,
		"mojeek": mojeek,
	})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := group.Search(ctx, engine.Query{Text: "go docs", Limit: 10})
	if err != nil {
		log.Fatal(err) // no engine answered
	}
	for _, hit := range answer.Hits {
		fmt.Println(hit.URL, hit.Engines)
	}
	// Output:
	// https://go.dev/doc/ [brave mojeek]
	// https://example.com/go [mojeek]
	// https://go.dev/blog [brave]
}

func returning(urls ...string) engine.Engine[engine.Query, engine.Response] {
	var r engine.Response
	for _, url := range urls {
		r.Results = append(r.Results, engine.Result{URL: url})
	}
	return engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return r, nil })
}
