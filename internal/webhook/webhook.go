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

	"github.com/otelsearch/otelsearch/internal/printable"
)

const (
	postTimeout = 10 * time.Second

	// The wait after a failure doubles from firstWait to maxWait.
	firstWait, maxWait = time.Second, time.Minute

	// maxRejections is how often a message may be refused outright before it is
	// dropped, so that it cannot hold up those behind it for ever.
	maxRejections = 5
)

// A Hook is one webhook.
type Hook struct {
	url    string
	client http.Client
}

// Check reports what is wrong with a webhook's URL, without quoting any of it.
func Check(rawURL string) error {
	switch u, err := url.Parse(strings.TrimSpace(rawURL)); {
	case strings.TrimSpace(rawURL) == "":
		return errors.New("the webhook's URL is empty")
	case err != nil:
		return errors.New("the webhook's URL is malformed; it looks like https://HOST/PATH")
	case u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the webhook's URL must begin with the scheme https:// or http://")
	case u.Hostname() == "":
		return errors.New("the webhook's URL has no host")
	}
	return nil
}

// New returns the Hook at a URL, or the error of [Check].
func New(rawURL string) (*Hook, error) {
	if err := Check(rawURL); err != nil {
		return nil, err
	}
	// Following a redirect would turn the post into a GET, which succeeds and says nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Hook{strings.TrimSpace(rawURL), http.Client{Timeout: postTimeout, CheckRedirect: stay}}, nil
}

// Post sends text. It tries until the server takes it or keeps refusing it, or
// ctx ends.
func (h *Hook) Post(ctx context.Context, text string, log *slog.Logger) {
	body, _ := json.Marshal(map[string]string{"text": text}) // strings always encode
	rejections := 0
	for wait := firstWait; ; wait = min(2*wait, maxWait) {
		err := h.post(ctx, body)
		if err == nil || ctx.Err() != nil {
			return
		}
		pause := wait
		if answer, ok := errors.AsType[*statusError](err); ok {
			pause = max(wait, answer.retryAfter)
			if answer.final() {
				rejections++
			}
		}
		switch {
		case rejections == maxRejections:
			log.Error("dropped a message that the webhook keeps refusing; check its URL", "error", err)
			return
		case wait == firstWait:
			log.Warn("cannot post to the webhook; trying again", "error", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (h *Hook) post(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := h.client.Do(req)
	if err != nil {
		return withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return &statusError{resp.StatusCode, time.Duration(min(seconds, int(maxWait/time.Second))) * time.Second}
}

func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

// A statusError is an answer other than success. It leaves out the body, which
// may quote the URL.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("it answered %d %s", e.code, http.StatusText(e.code))
}

// final reports whether the same request is likely to get the same answer.
func (e *statusError) final() bool {
	return e.code < 500 && e.code != http.StatusRequestTimeout && e.code != http.StatusTooManyRequests
}

// Slack reads links and mentions between < and >. Mattermost reads a mention
// after @, unless a zero-width space follows it.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "`", "'")

// Escape returns text in which neither server finds a mention.
func Escape(text string) string { return escaper.Replace(text) }

// Code returns a user's text as a code span, in which nothing is markup.
func Code(text string) string { return "`" + Escape(printable.Text(text)) + "`" }
