package engine_test

import (
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

func TestDescribeCountsAndAveragesEveryResult(t *testing.T) {
	r := engine.Response{Partial: true, Results: []engine.Result{{Title: "Kettles", Score: 3}, {Score: -1}}}
	if got, want := engine.Describe(engine.Query{Text: "kettle"}, r), (engine.Outcome{Results: 2, AvgScore: 1, Partial: true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := engine.Describe(engine.Query{Text: "kettle"}, engine.Response{}); got != (engine.Outcome{}) {
		t.Errorf("an empty answer gave %+v", got)
	}
}
