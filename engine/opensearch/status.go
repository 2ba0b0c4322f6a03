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
	if !failed { // so the body was at fault
		if errors.Is(err, opensearch.ErrJSONUnmarshalBody) {
			return engine.WithReason(err, engine.ReasonParse)
		}
		return err
	}
	// Where the code says more than "error", it is right. Other 4xx answers may
	// quote the query, whose words must not decide the status.
	if httpErr.Status == engine.StatusError && resp.StatusCode >= http.StatusInternalServerError {
		httpErr.Status, httpErr.Reason = causeOf(resp).judge()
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

// judge looks at every cause, since the telling one may be in a single shard.
func (c *cause) judge() (engine.Status, engine.Reason) {
	switch all := c.all(); {
	case slices.ContainsFunc(all, (*cause).overloaded):
		return engine.StatusRateLimited, engine.ReasonNone
	case slices.ContainsFunc(all, (*cause).timedOut):
		return engine.StatusTimeout, engine.ReasonNone
	case slices.ContainsFunc(all, (*cause).queryTooLarge):
		return engine.StatusError, engine.ReasonBadRequest
	default:
		return engine.StatusError, engine.ReasonServer
	}
}

// Every cancellation has the same type, whoever asked for it. Only its reason tells.
var (
	backpressure = regexp.MustCompile(`(usage|elapsed time) exceeded \[`)
	workload     = regexp.MustCompile(`breached the resource limit`) // of a workload group
	expiry       = regexp.MustCompile(`Cancellation timeout of \S+ is expired`)
)

func (c *cause) overloaded() bool {
	return strings.HasSuffix(c.Type, "rejected_execution_exception") || c.Type == "circuit_breaking_exception" ||
		c.canceled(backpressure) || c.canceled(workload)
}

func (c *cause) timedOut() bool {
	return strings.HasSuffix(c.Type, "timeout_exception") || strings.HasSuffix(c.Reason, "Time exceeded") || c.canceled(expiry)
}

func (c *cause) queryTooLarge() bool {
	return c.Type == "too_many_buckets_exception" || c.Type == "too_many_clauses"
}

func (c *cause) canceled(reason *regexp.Regexp) bool {
	return c.Type == "task_cancelled_exception" && reason.MatchString(c.Reason)
}
