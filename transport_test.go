package otelsearch_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
)

type observedClient struct{ http.Client }

func newObservedClient() *observedClient {
	return &observedClient{http.Client{Transport: otelsearch.NewTransport(nil)}}
}

// get is how many adapters ask: it keeps nothing of a failure but words.
func (c *observedClient) get(ctx context.Context, url string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	resp, err := c.Do(req)
	if err != nil {
		return flattening(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New("unexpected status")
	}
	return json.NewDecoder(resp.Body).Decode(new([]string))
}

// serveCodes answers with the status code that is the request's path.
func serveCodes(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		switch code {
		case http.StatusTooManyRequests:
			w.Header().Set("Retry-After", "3")
		case http.StatusAccepted:
			w.Header().Set("X-Amzn-Waf-Action", "challenge")
		case http.StatusFound:
			w.Header().Set("Location", "/200")
		case http.StatusSeeOther:
			w.Header().Set("Location", "/503")
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, "["+r.URL.RawQuery+"]")
	}))
	t.Cleanup(server.Close)
	return server.URL + "/"
}

func TestTransportGivesACallItsVerdict(t *testing.T) {
	client, url := newObservedClient(), serveCodes(t)
	limited := engine.Verdict{Status: engine.StatusRateLimited, HTTPStatus: 429, RetryAfter: 3 * time.Second}
	for name, c := range map[string]struct {
		paths   string // asked in turn
		swallow bool   // the adapter returns results, and no error
		results int
		want    engine.Verdict
	}{
		"a rate limit":        {paths: "429", want: limited},
		"a bad key":           {paths: "401", want: engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonAuth, HTTPStatus: 401}},
		"a second page":       {paths: "200 429", want: limited},
		"a renewed token":     {paths: "401 200", want: engine.Verdict{HTTPStatus: 200}},
		"a redirect":          {paths: "302", want: engine.Verdict{HTTPStatus: 200}},
		"a broken body":       {paths: "429 200?x", want: engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonParse, HTTPStatus: 200}},
		"an unseen challenge": {paths: "202", swallow: true, want: engine.Verdict{Status: engine.StatusBlocked, Reason: engine.ReasonCaptcha, HTTPStatus: 202}},
		"no such word":        {paths: "404", swallow: true, want: engine.Verdict{HTTPStatus: 404}},
		"a cached answer":     {paths: "429", swallow: true, results: 1, want: engine.Verdict{HTTPStatus: 429}},
	} {
		t.Run(name, func(t *testing.T) {
			adapter := func(ctx context.Context, _ string) (_ engine.Outcome, err error) {
				for path := range strings.FieldsSeq(c.paths) {
					err = client.get(ctx, url+path)
				}
				if c.swallow {
					err = nil
				}
				return engine.Outcome{Results: c.results}, err
			}
			wantVerdict(t.Context(), t, newRig(t).wrap(adapter), c.want)
			wantVerdict(t.Context(), t, newRig(t).wrap(adapter, teachBusy), c.want)
		})
	}
}

func TestTransportSeesAnUnreachableEngine(t *testing.T) {
	client, gone := newObservedClient(), httptest.NewServer(nil)
	gone.Close()
	wantVerdict(t.Context(), t, newRig(t).wrap(func(ctx context.Context, _ string) (o engine.Outcome, _ error) {
		return o, client.get(ctx, gone.URL)
	}), engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonNetwork})
}

func TestSuccessDoesNotHideAFailureBesideIt(t *testing.T) {
	client, url := newObservedClient(), serveCodes(t)
	arrived, failed := make(chan struct{}), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(arrived); <-failed }))
	defer slow.Close()
	wantVerdict(t.Context(), t, newRig(t).wrap(func(ctx context.Context, _ string) (o engine.Outcome, _ error) {
		result := make(chan error, 1)
		go func() { <-arrived; result <- client.get(ctx, url+"500"); close(failed) }()
		_ = client.get(ctx, slow.URL)
		return o, <-result
	}), engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonServer, HTTPStatus: 500})
}

func TestAdaptersOwnReasonOutranksTheTransport(t *testing.T) {
	client, url := newObservedClient(), serveCodes(t)
	wantVerdict(t.Context(), t, newRig(t).wrap(func(ctx context.Context, _ string) (o engine.Outcome, _ error) {
		return o, engine.WithReason(client.get(ctx, url+"422"), engine.ReasonAuth)
	}), engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonAuth, HTTPStatus: 422})
}

func TestTransportOutsideAWrappedCallChangesNothing(t *testing.T) {
	if err := newObservedClient().get(t.Context(), serveCodes(t)+"200"); err != nil {
		t.Error(err)
	}
}

func TestTransportLeavesACallWithoutRequestsAlone(t *testing.T) {
	otelsearch.NewTransport(http.DefaultTransport)
	r := newRig(t)
	_, _ = r.wrap(returning(engine.Outcome{Results: -1}, nil)).Search(t.Context(), "q")
	r.want(counts{"calls ok": 1}) // a count that is out of range is no empty answer
}

func TestClientTimeoutIsATimeoutWhateverTheAdapterSays(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}))
	defer server.Close()
	r, client := newRig(t), newObservedClient()
	client.Timeout = 20 * time.Millisecond
	e := r.wrap(func(ctx context.Context, path string) (o engine.Outcome, _ error) {
		return o, flattening(client.get(ctx, server.URL+path))
	})
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			for range 5 {
				_, _ = e.Search(t.Context(), "/header")
				_, _ = e.Search(t.Context(), "/body")
			}
		})
	}
	wg.Wait()
	r.want(counts{"calls timeout": 200})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestTransportReadsNoBody(t *testing.T) {
	body := strings.NewReader(`{"message":"Not enough credits"}`)
	client := observedClient{http.Client{Transport: otelsearch.NewTransport(roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusBadRequest, ContentLength: body.Size(), Body: io.NopCloser(body)}, nil
	}))}}
	wantVerdict(t.Context(), t, newRig(t).wrap(func(ctx context.Context, _ string) (o engine.Outcome, _ error) {
		return o, client.get(ctx, "http://localhost/")
	}), engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonBadRequest, HTTPStatus: 400})
	if int64(body.Len()) != body.Size() {
		t.Error("the body was read")
	}
}
