package opensearch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/opensearch-project/opensearch-go/v4"

	"github.com/otelsearch/otelsearch/engine"
)

// explain adds the true status to the client's error, if there was an answer.
func explain(resp *opensearch.Response, err error) error {
	if resp == nil {
		return err
	}
	httpErr, failed := errors.AsType[*engine.HTTPError](engine.CheckResponse(&http.Response{StatusCode: resp.StatusCode, Header: resp.Header}))
	if !failed {
		return err
	}
	// Where the code says more than "error", it is right. Other 4xx answers may
	// quote the query, whose words must not decide the status.
	if httpErr.Status == engine.StatusError && resp.StatusCode >= http.StatusInternalServerError {
		httpErr.Status = causeOf(resp).status()
	}
	return fmt.Errorf("opensearch: %w: %w", httpErr, err)
}

// A cause is an exception and those behind it. The client's own type leaves out
// the failed shards.
type cause struct {
	Type, Reason string
	CausedBy     *cause                   `json:"caused_by"`
	RootCause    []cause                  `json:"root_cause"`
	FailedShards []struct{ Reason cause } `json:"failed_shards"`
}

// causeOf reads the body, which the client has buffered, and leaves it readable.
func causeOf(resp *opensearch.Response) *cause {
	var answer struct{ Error cause }
	if resp.Body != nil {
		body, _ := io.ReadAll(resp.Body)
		resp.Body = io.NopCloser(bytes.NewReader(body))
		_ = json.Unmarshal(body, &answer) // a proxy's page names no cause
	}
	return &answer.Error
}

// all returns c and every cause behind it.
func (c *cause) all() []*cause {
	if c == nil {
		return nil
	}
	all := append(c.CausedBy.all(), c)
	for i := range c.RootCause {
		all = append(all, c.RootCause[i].all()...)
	}
	for i := range c.FailedShards {
		all = append(all, c.FailedShards[i].Reason.all()...)
	}
	return all
}

// status looks at every cause, since the telling one may be in a single shard.
func (c *cause) status() engine.Status {
	switch all := c.all(); {
	case slices.ContainsFunc(all, (*cause).overloaded):
		return engine.StatusRateLimited
	case slices.ContainsFunc(all, (*cause).timedOut):
		return engine.StatusTimeout
	default:
		return engine.StatusError
	}
}

// Every cancellation has the same type, whoever asked for it. Only its reason tells.
var (
	backpressure = regexp.MustCompile(`(usage|elapsed time) exceeded \[`)
	expiry       = regexp.MustCompile(`Cancellation timeout of \S+ is expired`)
)

func (c *cause) overloaded() bool {
	return strings.HasSuffix(c.Type, "rejected_execution_exception") || c.Type == "circuit_breaking_exception" || c.canceled(backpressure)
}

func (c *cause) timedOut() bool {
	return strings.HasSuffix(c.Type, "timeout_exception") || strings.HasSuffix(c.Reason, "Time exceeded") || c.canceled(expiry)
}

func (c *cause) canceled(reason *regexp.Regexp) bool {
	return c.Type == "task_cancelled_exception" && reason.MatchString(c.Reason)
}
