package engine

// A Query is a ready-made query type, for engines that have none of their own.
type Query struct {
	Text  string
	Limit int // the most results wanted; zero leaves it to the engine
}

// A Result is one hit.
type Result struct {
	URL, Title, Snippet string
	Score               float64
}

// A Response is a ready-made answer type, with the best result first.
type Response struct {
	Results []Result
	Partial bool // some shards or sources failed
}

// Describe summarises a Response, with the check of [OffTopic]. Pass it to
// otelsearch.Wrap.
func Describe(q Query, r Response) Outcome {
	out := Outcome{Results: len(r.Results), Partial: r.Partial}
	if len(r.Results) == 0 {
		return out
	}
	var sum float64
	for i := range r.Results {
		sum += r.Results[i].Score
	}
	out.AvgScore = sum / float64(len(r.Results))
	out.OffTopic = OffTopic(q.Text, len(r.Results), func(i int) Result { return r.Results[i] })
	return out
}
