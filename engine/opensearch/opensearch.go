// Package opensearch adapts the official OpenSearch client to otelsearch:
//
//	products, err := otelsearch.Wrap("products", opensearch.New(client), opensearch.Describe)
//
// OpenSearch's status codes mislead: backpressure answers 500, and a timeout may
// answer 200. So the adapter reads the cause from the answer's body.
package opensearch

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/otelsearch/otelsearch/engine"
)

// A Request is an [opensearchapi.SearchReq] that can be sent again. That one's
// body is a reader: retried, it would be empty, and so match every document.
type Request struct {
	Indices []string // none means all
	Body    []byte   // the search, as JSON
	Params  opensearchapi.SearchParams
	Header  http.Header
}

// New returns an engine that searches through client. It returns the client's
// own answers. For one that is not a success, the error wraps both the client's
// and an [*engine.HTTPError] with the true status, which [engine.Judge] reads.
//
// A nil client gives a nil engine, which otelsearch.Wrap refuses.
func New(client *opensearchapi.Client) engine.Engine[Request, *opensearchapi.SearchResp] {
	if client == nil {
		return nil
	}
	return engine.Func(func(ctx context.Context, r Request) (*opensearchapi.SearchResp, error) {
		req := opensearchapi.SearchReq{Indices: r.Indices, Params: r.Params, Header: r.Header}
		if len(r.Body) > 0 {
			req.Body = bytes.NewReader(r.Body)
		}
		client := client
		// The client's own type cannot decode totals that are plain integers.
		if asInt := r.Params.RestTotalHitsAsInt; asInt != nil && *asInt {
			client = readingIntTotals(client)
		}
		resp, err := client.Search(ctx, &req)
		// A client can be set to make an error of failed shards. Describe reports them.
		if _, partial := errors.AsType[*opensearchapi.PartialSearchError](err); err == nil || partial {
			return resp, nil
		}
		return resp, explain(resp.Inspect().Response, err)
	})
}

// Describe summarises an answer. Pass it to otelsearch.Wrap.
//
// The results are the hits returned, not the total that matched. A null score,
// as when sorting by a field, counts as zero. An answer is partial if a shard
// failed or was not there to ask, or if time ran out, which also makes its status
// a timeout.
func Describe(_ Request, resp *opensearchapi.SearchResp) engine.Outcome {
	if resp == nil {
		return engine.Outcome{}
	}
	// A red index's missing shards are not among the failed. Skipped ones are among the successful.
	hits, shards := resp.Hits.Hits, resp.Shards
	out := engine.Outcome{Results: len(hits), Partial: resp.Timeout || shards.Failed > 0 || shards.Successful < shards.Total}
	if resp.Timeout {
		out.Status = engine.StatusTimeout
	}
	if len(hits) > 0 {
		var sum float64
		for i := range hits {
			sum += float64(hits[i].Score)
		}
		out.AvgScore = asWritten(float32(sum / float64(len(hits))))
	}
	return out
}

// asWritten widens a score to the number that OpenSearch would print. A plain
// conversion makes 0.7 into 0.69999999, which would be stored as 0.699.
func asWritten(score float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(score), 'g', -1, 32), 64)
	return wide
}
