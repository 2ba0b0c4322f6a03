package dashboard_test

import (
	"log"
	"net/http"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/stats"
)

func ExampleNew() {
	reader, err := stats.NewReader() // reads $VALKEY_URL
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	board := dashboard.New(reader, dashboard.WithLabel("staging"), dashboard.WithHome("Shop", "/"))
	mux := http.NewServeMux()
	mux.Handle("/stats/", board)
	mux.Handle("/stats/metrics", board.MetricsHandler())

	log.Print(http.ListenAndServe("127.0.0.1:8090", mux))
}
