package otelsearch_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

func charging(c engine.Charge) otelsearch.Option {
	return otelsearch.WithCharge(func(context.Context, string) engine.Charge { return c })
}

// byTenant takes the query for the account's name.
var byTenant = otelsearch.WithCharge(func(_ context.Context, q string) engine.Charge { return engine.Charge{Account: q} })

func TestCreditsAreWhatAProviderBills(t *testing.T) {
	for name, c := range map[string]struct {
		outcome engine.Outcome
		err     error
		want    int64
	}{
		"an answer":              {want: 5},
		"a cheaper answer":       {outcome: engine.Outcome{Credits: 2}, want: 2},
		"a dearer answer":        {outcome: engine.Outcome{Credits: 9}, want: 9},
		"a free answer":          {outcome: engine.Outcome{Credits: engine.Free}},
		"an impossible cost":     {outcome: engine.Outcome{Credits: -7}, want: 5},
		"a failure inside a 2xx": {outcome: engine.Outcome{Reason: engine.ReasonCaptcha}, want: 5},
		"a timeout":              {err: context.DeadlineExceeded, want: 5},
		"a cancelled call":       {err: context.Canceled, want: 5},
		"a shed call":            {err: engine.ErrShed, want: 5},
		"a broken connection":    {err: &net.OpError{Op: "read", Err: io.EOF}, want: 5},
		"an unknown error":       {err: io.EOF, want: 5},
		"a 429":                  {err: &engine.HTTPError{StatusCode: 429}},
		"a 504":                  {err: &engine.HTTPError{StatusCode: 504}},
		"no connection":          {err: wrapping(&net.OpError{Op: "dial", Err: io.EOF})},
		"no such host":           {err: &net.DNSError{IsNotFound: true}},
		"a refusal":              {err: engine.ErrRefused},
	} {
		r := newRig(t)
		_, _ = r.wrap(returning(c.outcome, c.err), charging(engine.Charge{Credits: 5})).Search(t.Context(), "q")
		if got := r.counts(false)["credits"]; got != c.want {
			t.Errorf("%s cost %d credits, want %d", name, got, c.want)
		}
	}
}

func TestCreditsNeedAChargeOrAReportedCost(t *testing.T) {
	r := newRig(t)
	_, _ = r.wrap(returning(engine.Outcome{Results: 1}, nil)).Search(t.Context(), "q")
	_, _ = r.wrap(returning(engine.Outcome{Results: 1, Credits: 3}, nil)).Search(t.Context(), "q")
	r.want(counts{"calls ok": 2, "results": 2, "credits": 3})
}

func TestCallIsBilledIfAnyOfItsRequestsWas(t *testing.T) {
	client, url := newObservedClient(), serveCodes(t)
	for paths, want := range map[string]int64{"503": 0, "401 503": 0, "200 503": 1, "503 200": 1, "200?x": 1, "302": 1, "303": 0} {
		r := newRig(t)
		_, _ = r.wrap(func(ctx context.Context, _ string) (o engine.Outcome, err error) {
			for path := range strings.FieldsSeq(paths) {
				err = client.get(ctx, url+path)
			}
			return o, err
		}, charging(engine.Charge{})).Search(t.Context(), "q")
		if got := r.counts(false)["credits"]; got != want {
			t.Errorf("answers %s cost %d credits, want %d", paths, got, want)
		}
	}
}

func TestGateSeesOnlyTheCallsOwnCharge(t *testing.T) {
	r := newRig(t)
	var seen engine.Charge
	g := otelsearch.WithGate(&fakeGate{admit: func(ctx context.Context) error {
		call, _ := callpath.From(ctx)
		seen = call.Charge
		return nil
	}})
	ok, standard := returning(engine.Outcome{}, nil), engine.Charge{Account: "e", Requests: 1, Credits: 1}
	for name, c := range map[string]struct {
		engine searcher
		want   engine.Charge
	}{
		"given":    {r.wrap(ok, g, charging(engine.Charge{Account: "a", Requests: 2, Credits: 3})), engine.Charge{Account: "a", Requests: 2, Credits: 3}},
		"zero":     {r.wrap(ok, g, charging(engine.Charge{})), standard},
		"negative": {r.wrap(ok, g, charging(engine.Charge{Requests: -1, Credits: -1})), standard},
		"a panic":  {r.wrap(ok, g, otelsearch.WithCharge(func(context.Context, string) engine.Charge { panic("boom") })), standard},
		"an outer": {r.wrap(r.wrap(ok, g).Search, charging(engine.Charge{Account: "outer"})), engine.Charge{}},
	} {
		if _, err := c.engine.Search(t.Context(), "q"); err != nil || seen != c.want {
			t.Errorf("%s: the gate saw %+v (%v), want %+v", name, seen, err, c.want)
		}
	}
}

func TestChargeOfAnotherQueryTypeIsAnError(t *testing.T) {
	next := engine.Func(returning(engine.Outcome{}, nil))
	_, err := otelsearch.Wrap("e", next, itself, otelsearch.WithCharge(func(context.Context, engine.Query) (c engine.Charge) { return c }))
	if err == nil || !strings.Contains(err.Error(), "engine.Query") || !strings.Contains(err.Error(), "string") {
		t.Errorf("got %v", err)
	}
	if _, err := otelsearch.Wrap("e", next, itself, otelsearch.WithCharge[string](nil)); err == nil {
		t.Error("a nil function was accepted")
	}
}

func TestOnlyATenantsOwnTroubleIsMarked(t *testing.T) {
	r := newRig(t)
	fail := func(account string, err error) {
		_, _ = r.wrap(returning(engine.Outcome{}, err), byTenant).Search(t.Context(), account)
	}
	fail("first", &engine.HTTPError{StatusCode: 401}) // so far the engine's only key
	for _, code := range []int{401, 402, 403, 422, 429, 500} {
		fail("second", &engine.HTTPError{StatusCode: code})
	}
	fail("second", &engine.HTTPError{StatusCode: 503, Status: engine.StatusRateLimited})
	fail("second", &engine.RefusedError{Cause: engine.CauseSuspended, Account: "hash"})
	fail("second", &engine.RefusedError{Cause: engine.CauseSuspended})
	fail("", &engine.HTTPError{StatusCode: 401}) // the engine's own key

	got := r.counts(false)
	for _, loss := range []string{"auth", "quota", "blocked", "bad_request", "rate_limited", "refused"} {
		if got["tenant_losses "+loss] != 1 {
			t.Errorf("want one loss to %s in %v", loss, got)
		}
	}
}
