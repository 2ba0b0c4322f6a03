package engine_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/otelsearch/otelsearch/engine"
)

func jsonAnswer(code int, body string) http.Response {
	return http.Response{
		StatusCode: code, Header: http.Header{"Content-Type": {"application/json; charset=utf-8"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}

func TestSpentQuotaThatOnlyTheBodyNames(t *testing.T) {
	for _, c := range []struct {
		code  int
		body  string
		spent bool
	}{
		{400, `{"message":"Not enough credits","statusCode":400}`, true},
		{401, `{"error":{"message":"You exceeded your current quota","type":"insufficient_quota","code":401}}`, true},
		{403, `{"message":"Operations quota exceeded. Change plan to get more Operations.","status":403}`, true},
		{429, `{"error":"Your account has run out of searches."}`, true},

		{400, `{"message":"Invalid query: Not enough credits"}`, false},
		{400, `{"message":"Not enough credits to graduate is too long a query"}`, false},
		{400, `{"message":"Bad request","query":"Not enough credits"}`, false},
		{400, `["Not enough credits"]`, false},
		{401, `{"error":{"type":"invalid_api_key","message":"insufficient_quota"}}`, false},
		{429, `{"error":"Too many requests for: your account has run out of searches"}`, false},
		{429, `{"error":{"message":"Quota exceeded for quota metric 'Queries per minute'"}}`, false},
		{500, `{"message":"Not enough credits"}`, false},
		{400, `{"message":"Not enough credits","padding":"` + strings.Repeat("x", 4096) + `"}`, false},
	} {
		resp := jsonAnswer(c.code, c.body)
		for range 2 { // a second check finds the same
			err := engine.CheckResponse(&resp)
			if v := engine.Judge(err); (v.Reason == engine.ReasonQuota && v.Status == engine.StatusRateLimited) != c.spent {
				t.Errorf("%d %.80s: got %+v", c.code, c.body, v)
			}
			if strings.Contains(err.Error(), "credits") {
				t.Errorf("the error shows the body: %v", err)
			}
		}
		if body, err := io.ReadAll(resp.Body); string(body) != c.body || err != nil {
			t.Errorf("the body became %.80q, %v", body, err)
		}
	}
}

func TestBodyOfUnknownLengthOrAnotherTypeIsNotRead(t *testing.T) {
	stream, page := jsonAnswer(400, `{"message":"Not enough credits"}`), jsonAnswer(400, `{"message":"Not enough credits"}`)
	stream.ContentLength = -1
	page.Header.Set("Content-Type", "text/html")
	for _, resp := range []*http.Response{&stream, &page} {
		body := resp.Body
		if v := engine.Judge(engine.CheckResponse(resp)); v.Reason != engine.ReasonBadRequest || resp.Body != body {
			t.Errorf("got %+v", v)
		}
	}
}

func TestBrokenBodyKeepsItsError(t *testing.T) {
	resp := jsonAnswer(400, `{"message":"Not enough credits"}`)
	resp.Body = io.NopCloser(iotest.TimeoutReader(iotest.OneByteReader(resp.Body)))
	_ = engine.CheckResponse(&resp)
	if body, err := io.ReadAll(resp.Body); string(body) != "{" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %q, %v", body, err)
	}
}
