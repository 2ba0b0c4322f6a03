package watch_test

import (
	"fmt"
	"log"
	"os"

	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

func Example() {
	reader, err := stats.NewReader() // from $VALKEY_URL
	if err != nil {
		panic(err)
	}
	defer reader.Close()

	watcher := watch.New(reader,
		watch.OnChange(func(c watch.Change) { log.Print(c) }),
		watch.WithWebhook(os.Getenv("WEBHOOK_URL")),
	)
	defer watcher.Close()

	fmt.Println(watcher.Weight("brave")) // 1 until the stats say otherwise
}
