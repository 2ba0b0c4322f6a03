// Package verdict hands the verdict that otelsearch.Wrap reached on a call to
// the code that made the call.
package verdict

import (
	"context"

	"github.com/otelsearch/otelsearch/engine"
)

// Search calls e, and also returns the verdict on the call.
func Search[Q, R any](ctx context.Context, e engine.Engine[Q, R], query Q) (R, engine.Verdict, error) {
	result, err := e.Search(ctx, query)
	return result, engine.Judge(err), err
}
