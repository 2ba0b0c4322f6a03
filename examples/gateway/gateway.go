package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/kit"
)

type api = engine.Engine[query, []page]

// run is the whole gateway. Its replicas share their stats, limits and suspensions
// through the Valkey at VALKEY_URL.
func run(ctx context.Context, addr string, urls map[string]string, dailyCredits int64) (err error) {
	k, err := kit.Open(kit.Config{
		Limits:  map[string]gate.Limits{"news": {PerSecond: 5}, "plan": {PerDay: dailyCredits}},
		Webhook: os.Getenv("WEBHOOK_URL"),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.Close(context.Background())) }()

	onPlan := otelsearch.WithCharge(func(_ context.Context, q query) engine.Charge {
		return engine.Charge{Account: "plan", Credits: credits(q)}
	})
	paid, errPaid := kit.Wrap(k, "paid", jsonAPI(urls["paid"]), describe, onPlan)
	web, errWeb := kit.Wrap(k, "web", jsonAPI(urls["web"]), describe)
	news, errNews := kit.Wrap(k, "news", jsonAPI(urls["news"]), describe)
	chain, err := fallback.New([]api{paid, web}) // web answers when paid fails, is late or has spent its plan
	if err := errors.Join(errPaid, errWeb, errNews, err); err != nil {
		return err
	}
	group, err := fanout.Of(map[string]api{"general": chain, "news": news},
		func(pages []page) []page { return pages }, page.result, fanout.WithWeights(k.Weight))
	if err != nil {
		return err
	}

	http.HandleFunc("GET /search", func(w http.ResponseWriter, r *http.Request) { search(w, r, group) })
	http.HandleFunc("GET /news", func(w http.ResponseWriter, r *http.Request) { search(w, r, group.Only("news")) })
	http.HandleFunc("POST /chosen", func(w http.ResponseWriter, r *http.Request) {
		if err := group.Chosen(r.Context(), r.FormValue("token")); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})
	http.Handle("GET /stats/", k.Dashboard())
	return serve(ctx, addr)
}

// search answers with the merged hits. Each hit's Item is a page, with its date.
func search(w http.ResponseWriter, r *http.Request, group *fanout.GroupOf[query, page]) {
	q := query{Text: r.FormValue("q"), Language: r.FormValue("lang")}
	if q.Text == "" { // which would spend credits on nothing
		http.Error(w, "there is no query; try ?q=otters&lang=en", http.StatusBadRequest)
		return
	}
	answer, err := group.Search(r.Context(), q)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		w.WriteHeader(http.StatusBadGateway) // the answer says who is missing, and why
	}
	_ = json.NewEncoder(w).Encode(answer)
}
