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
	CausedBy     *cause                    `json:"caused_by"`
	RootCause    []*cause                  `json:"root_cause"`
	FailedShards []struct{ Reason *cause } `json:"failed_shards"`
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

// signs are the causes that tell why a search failed, as "TYPE: REASON", the most telling
// first. Every cancellation has the same type, so only its reason shows who asked for it.
var signs = []struct {
	pattern *regexp.Regexp
	status  engine.Status
	reason  engine.Reason
}{
	{regexp.MustCompile(`^(\S*rejected_execution|circuit_breaking)_exception:`), engine.StatusRateLimited, engine.ReasonNone},
	{canceled(`(usage|elapsed time) exceeded \[`), engine.StatusRateLimited, engine.ReasonNone}, // by backpressure
	{canceled(`breached the resource limit`), engine.StatusRateLimited, engine.ReasonNone},      // of a workload group
	{regexp.MustCompile(`^\S*timeout_exception:|Time exceeded$`), engine.StatusTimeout, engine.ReasonNone},
	{canceled(`Cancellation timeout of \S+ is expired`), engine.StatusTimeout, engine.ReasonNone},
	{regexp.MustCompile(`^too_many_(buckets_exception|clauses):`), engine.StatusError, engine.ReasonBadRequest},
}

func canceled(reason string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)^task_cancelled_exception: .*` + reason)
}

func (c *cause) judge() (engine.Status, engine.Reason) {
	for _, sign := range signs {
		if c.shows(sign.pattern) {
			return sign.status, sign.reason
		}
	}
	return engine.StatusError, engine.ReasonServer
}

// shows looks at c and every cause behind it, since the telling one may be in a single shard.
func (c *cause) shows(pattern *regexp.Regexp) bool {
	if c == nil {
		return false
	}
	behind := append([]*cause{c.CausedBy}, c.RootCause...)
	for _, shard := range c.FailedShards {
		behind = append(behind, shard.Reason)
	}
	return pattern.MatchString(c.Type+": "+c.Reason) || slices.ContainsFunc(behind, func(c *cause) bool { return c.shows(pattern) })
}
