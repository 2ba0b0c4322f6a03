package fanout_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"net/http"
	"slices"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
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

// A page reports each link that is followed with a ping:
//
//	<a href="{{.URL}}" ping="/chosen?token={{.Token}}">
func ExampleGroup_Chosen() {
	wrapped := map[string]engine.Engine[engine.Query, engine.Response]{ /* from otelsearch.Wrap */ }
	reader, err := stats.NewReader()
	if err != nil {
		log.Fatal(err)
	}

	watcher := watch.New(reader, watch.WithEngines(slices.Collect(maps.Keys(wrapped))...))
	defer watcher.Close()
	group, err := fanout.New(wrapped, fanout.WithWeights(watcher.Weight))
	if err != nil {
		log.Print(err)
		return
	}
	http.HandleFunc("POST /chosen", func(w http.ResponseWriter, r *http.Request) {
		if err := group.Chosen(r.Context(), r.FormValue("token")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
}
