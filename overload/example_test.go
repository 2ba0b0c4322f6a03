package overload_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/overload"
)

func Example() {
	search := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "results") })
	bulk := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "indexed") })

	guard, err := overload.New()
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	mux := http.NewServeMux()
	mux.Handle("/search", guard.Handler(search))
	mux.Handle("/bulk", guard.Handler(bulk, overload.ForIndexing()))
	mux.Handle("/stats", guard.StatsHandler())

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/search", strings.NewReader(strings.Repeat("?", 11<<20))))
	fmt.Println(w.Code)
	// Output: 413
}

// When one engine is cancelled, the others can still answer.
func ExampleWrap() {
	// With these settings, memory is always short.
	guard, err := overload.New(overload.WithSettings(func(s *overload.Settings) {
		s.Duress.Memory = 1e-9
		s.Call.Bytes = 1 << 20
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	engines := []engine.Engine[string, string]{
		overload.Wrap(guard, "titles", engine.Func(func(context.Context, string) (string, error) {
			return "3 titles", nil
		})),
		overload.Wrap(guard, "facets", engine.Func(func(ctx context.Context, _ string) (string, error) {
			overload.AddBytes(ctx, 2<<20)
			<-ctx.Done()
			return "", ctx.Err()
		})),
	}
	search := guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answers []string
		var failed error
		for _, e := range engines {
			if answer, err := e.Search(r.Context(), r.FormValue("q")); err == nil {
				answers = append(answers, answer)
			} else {
				failed = errors.Join(failed, err)
			}
		}
		wantsAll := r.FormValue("allow_partial_search_results") == "false"
		if (wantsAll || len(answers) == 0) && overload.WriteError(w, failed) {
			return
		}
		fmt.Fprintln(w, answers, failed)
	}))

	for _, target := range []string{"/?q=go", "/?q=go&allow_partial_search_results=false"} {
		w := httptest.NewRecorder()
		search.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 [3 titles] heap usage exceeded [2mb >= 1mb]
	// 429 {"error":{"root_cause":[{"type":"task_cancelled_exception","reason":"cancelled task with reason: heap usage exceeded [2mb >= 1mb]"}],"type":"task_cancelled_exception","reason":"cancelled task with reason: heap usage exceeded [2mb >= 1mb]"},"status":429}
}

func ExampleWithErrorHandler() {
	guard, err := overload.New()
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "results") })

	busy := func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, "We cannot take this search now.", overload.StatusCode(err))
	}
	guarded := guard.Handler(page, overload.WithErrorHandler(busy))

	w := httptest.NewRecorder()
	guarded.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("?", 11<<20))))
	fmt.Print(w.Code, " ", w.Body)
	// Output: 413 We cannot take this search now.
}

func ExampleGuard_Update() {
	guard, err := overload.New(overload.WithMode(overload.MonitorOnly))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	err = guard.Update(func(s *overload.Settings) {
		s.Mode = overload.Enforced
		s.Indexing.CPU = 0.8
	})
	fmt.Println(err, guard.Settings().Mode)

	fmt.Println(guard.Update(func(s *overload.Settings) { s.Search.CPU = 95 }))
	// Output:
	// <nil> enforced
	// overload: Search.CPU is 95: it must be above 0 and at most 1 (0.9 is 90%)
}
