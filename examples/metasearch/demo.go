package main

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/examples/metasearch/stdlib"
	"github.com/otelsearch/otelsearch/watch"
)

// The demo's faults strike two more engines, so that the real three stay whole.
const (
	staleName = "stale"

	outageFrom, outageUntil = 5 * time.Second, 15 * time.Second
	demoPause               = 100 * time.Millisecond // between searches

	demoLabel  = "Demo: earlier history is simulated, and “" + staleName + "” and “" + remoteName + "” fail on purpose."
	demoBanner = `This is a demo. The history before this run is simulated, VALKEY_URL is not
used, and simulated users are searching. Within a minute, here and at %s/stats/

  - "` + staleName + `" reports no errors but returns the wrong documents, and is caught;
  - "` + remoteName + `" has an outage, is suspended while "` + bleveName + `" stands in, and comes back;
  - the links that the users follow teach which engines to trust.

`
)

// demoSearches are few, so that the first seconds' searches are a fair sample.
var demoSearches = []struct{ query, wanted string }{
	{"read file", "os.ReadFile"}, {"delete a file", "os.Remove"}, {"json marshal", "encoding/json.Marshal"},
	{"parse duration", "time.ParseDuration"}, {"join strings", "strings.Join"}, {"square root", "math.Sqrt"},
	{"string to integer", "strconv.Atoi"}, {"mutex lock", "sync.Mutex.Lock"}, {"current time", "time.Now"},
	{"run a command", "os/exec.Command"},
}

// prepareDemo adds two copies of bleve, gives every engine a healthy past, and then
// breaks the copies.
func prepareDemo(ctx context.Context, engines map[string]textEngine, docs []stdlib.Doc, valkeyURL string) error {
	engines[staleName], engines[remoteName] = engines[bleveName], engines[bleveName]
	err := simulateHistory(ctx, engines, valkeyURL, time.Now())
	engines[staleName], engines[remoteName] = scrambled(engines[staleName], docs), withOutage(engines[remoteName])
	return err
}

// scrambled acts like an index that is out of step with its documents: it finds
// as many results as ever, with the usual scores, but they are the wrong ones.
func scrambled(e textEngine, docs []stdlib.Doc) textEngine {
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		response, err := e.Search(ctx, q)
		for i, r := range response.Results {
			response.Results[i] = docs[crc32.ChecksumIEEE([]byte(r.URL))%uint32(len(docs))].Result(r.Score)
		}
		return response, err
	})
}

// withOutage acts like a web API that is down for a while.
func withOutage(e textEngine) textEngine {
	start := time.Now()
	return engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
		if age := time.Since(start); age >= outageFrom && age < outageUntil {
			return engine.Response{}, engine.CheckResponse(&http.Response{StatusCode: http.StatusServiceUnavailable})
		}
		return e.Search(ctx, q)
	})
}

// playUsers searches the server at baseURL until ctx ends, and says when their
// choices first lower an engine's weight.
func playUsers(ctx context.Context, baseURL string, watcher *watch.Watcher) {
	client := &http.Client{
		Transport:     &http.Transport{},                                                             // never through a proxy
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // and never off this server
	}
	defer client.CloseIdleConnections()
	told := map[string]bool{}
	for i := 0; ctx.Err() == nil; i++ {
		search := demoSearches[i%len(demoSearches)]
		playUser(client, baseURL, search.query, search.wanted)
		for _, c := range watcher.Snapshot().Calibrations {
			if c.Trust < 0.8 && !told[c.Engine] {
				told[c.Engine] = true
				slog.Info("learned from the links that were followed", "engine", c.Engine, "trust", math.Round(100*c.Trust)/100)
			}
		}
		time.Sleep(demoPause)
	}
}

// playUser makes one search, and follows the link to the wanted document. A search
// that fails is only a missing sample.
func playUser(client *http.Client, baseURL, query, wanted string) {
	resp, err := client.Get(baseURL + "/search?q=" + url.QueryEscape(query))
	if err != nil {
		return
	}
	defer resp.Body.Close()
	var a answer
	_ = json.NewDecoder(resp.Body).Decode(&a)
	if i := slices.IndexFunc(a.Results, func(h hit) bool { return h.Title == wanted }); i >= 0 {
		if resp, err := client.Get(baseURL + a.Results[i].Link); err == nil {
			resp.Body.Close()
		}
	}
}
