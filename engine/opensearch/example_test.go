package opensearch_test

import (
	"context"
	"fmt"
	"log"

	osclient "github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine/opensearch"
	"github.com/otelsearch/otelsearch/retry"
)

func Example() {
	ctx := context.Background()

	client, err := opensearchapi.NewClient(opensearchapi.Config{
		// The client's own retries would be counted as one slow query.
		Client: osclient.Config{Addresses: []string{"http://localhost:9200"}, DisableRetry: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	products, err := otelsearch.Wrap("products", opensearch.New(client), opensearch.Describe)
	if err != nil {
		log.Fatal(err)
	}
	products = retry.Wrap(products)

	resp, err := products.Search(ctx, opensearch.Request{
		Indices: []string{"products"},
		Body:    []byte(`{"query": {"match": {"title": "desk lamp"}}}`),
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, hit := range resp.Hits.Hits {
		fmt.Println(hit.ID, hit.Score)
	}
}
