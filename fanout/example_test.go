package fanout_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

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

func ExampleOf() {
	type query struct {
		Text, Language string
		Limit          int
	}
	type article struct {
		Link string
		Year int
	}
	finding := func(found ...article) engine.Engine[query, []article] {
		return engine.Func(func(context.Context, query) ([]article, error) { return found, nil })
	}
	ctx, engines := context.Background(), map[string]engine.Engine[query, []article]{
		"news":   finding(article{"https://zoo.example/otters", 2026}),
		"papers": finding(article{"https://zoo.example/beavers", 1999}),
		"web":    finding(article{"https://zoo.example/", 2020}, article{"https://zoo.example/otters", 2026}),
	}

	group, err := fanout.Of(engines,
		func(answer []article) []article { return answer },
		func(a article) engine.Result { return engine.Result{URL: a.Link} },
		fanout.WithLimit(func(q query) int { return q.Limit }))
	if err != nil {
		log.Fatal(err)
	}
	answer, err := group.Only("news", "web").Search(ctx, query{Text: "Otter", Language: "de", Limit: 1})
	if err != nil {
		log.Fatal(err)
	}
	for _, hit := range answer.Hits {
		fmt.Println(hit.Item.Year, hit.Engines, hit.Ranks)
	}
	// Output: 2026 [news web] [1 2]
}

// A page reports each link that is followed with a ping:
//
//	<a href="{{.URL}}" ping="/chosen?token={{.Token}}">
func ExampleGroupOf_Chosen() {
	wrapped := map[string]engine.Engine[engine.Query, engine.Response]{ /* from otelsearch.Wrap */ }
	reader, err := stats.NewReader()
	if err != nil {
		log.Fatal(err)
	}

	watcher := watch.New(reader)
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
