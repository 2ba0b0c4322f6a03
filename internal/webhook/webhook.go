// Package webhook posts messages to an incoming webhook of Slack or Mattermost.
// Whoever has a webhook's URL can post to it, so nothing here ever shows one.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/printable"
)

const (
	// Timeout is the longest that one post takes.
	Timeout = 10 * time.Second

	// maxRejections is how often a message may be refused outright before it is
	// dropped, so that it cannot hold up those behind it for ever.
	maxRejections = 5
)

var retries = backoff.Policy{First: time.Second, Longest: time.Minute}

// A Hook is one webhook. It is not safe for concurrent use.
type Hook struct {
	url    string
	client http.Client
	log    *slog.Logger

	failures, rejections int // since the last message was taken or dropped
}

// Check reports what is wrong with a webhook's URL, without quoting any of it.
func Check(rawURL string) error {
	switch u, err := url.Parse(strings.TrimSpace(rawURL)); {
	case strings.TrimSpace(rawURL) == "":
		return errors.New("the webhook's URL is empty; it needs the scheme https or http, and a host")
	case err != nil:
		return errors.New("the webhook's URL is malformed; it looks like https://HOST/PATH")
	case u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the webhook's URL must begin with the scheme https or http, as in https://HOST/PATH")
	case u.Hostname() == "":
		return errors.New("the webhook's URL has no host")
	}
	return nil
}

// New returns the Hook at a URL that [Check] accepts.
func New(rawURL string, log *slog.Logger) *Hook {
	// Following a redirect would turn the post into a GET, which succeeds and says nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Hook{url: strings.TrimSpace(rawURL), client: http.Client{Timeout: Timeout, CheckRedirect: stay}, log: log}
}

// Post makes one attempt to send text, and returns how long to wait before the next.
// That is zero once the server has taken the message, or keeps refusing it.
func (h *Hook) Post(ctx context.Context, text string) (retryIn time.Duration) {
	status, retryAfter, err := h.post(ctx, text)
	// After these answers, the same request is likely to get the same again.
	if status >= 300 && status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests {
		h.rejections++
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // without the URL
	}
	switch {
	case err == nil:
	case h.rejections == maxRejections:
		h.log.Error("dropped a message that the webhook keeps refusing; check its URL", "error", err)
	default:
		if h.failures++; h.failures == 1 && ctx.Err() == nil {
			h.log.Warn("cannot post to the webhook; trying again", "error", err)
		}
		return max(retryAfter, retries.Delay(h.failures))
	}
	h.failures, h.rejections = 0, 0
	return 0
}

// post's error leaves out the answer's body, which may quote the URL.
func (h *Hook) post(ctx context.Context, text string) (status int, retryAfter time.Duration, err error) {
	body, _ := json.Marshal(map[string]string{"text": text}) // strings always encode
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return 0, 0, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := h.client.Do(req)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close()
	if status = resp.StatusCode; status/100 != 2 {
		err = fmt.Errorf("it answered %d %s", status, http.StatusText(status))
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return status, time.Duration(min(seconds, int(retries.Longest/time.Second))) * time.Second, err
}

// Slack reads links and mentions between < and >. Mattermost reads a mention
// after @, unless a zero-width space follows it.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "`", "'")

// Escape returns text in which neither server finds a mention.
func Escape(text string) string { return escaper.Replace(text) }

// Code returns a user's text as a code span, in which nothing is markup. Empty
// text stays empty.
func Code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + Escape(printable.Text(text)) + "`"
}
