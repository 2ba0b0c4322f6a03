// Gateway is a search gateway over three web APIs, with limits, a fallback chain,
// a fan-out that learns, a webhook and the dashboard. All of that is in gateway.go.
//
// Usage:
//
//	VALKEY_URL=localhost:6379 go run ./examples/gateway [-addr HOST:PORT] [-web URL] [-news URL] [-paid URL] [-credits N] [-badkey NAME]
//
// An API without a URL is a mock in this process. See docs/example.md.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "listen on `HOST:PORT`")
	apis := map[string]string{}
	for _, name := range []string{"web", "news", "paid"} {
		flag.Func(name, "the API's `URL`; the default is a mock", func(url string) error { apis[name] = url; return nil })
		apis[name] = ""
	}
	dailyCredits := flag.Int64("credits", 2000, "the paid API's plan, in credits a day; 0 for no limit")
	badKey := flag.String("badkey", "", "the `NAME` of a mock that is to answer 401, as if its key had expired")
	flag.Parse()
	if url, known := apis[*badKey]; *badKey != "" && (!known || url != "") {
		log.Fatalf("-badkey %q names no mock; they are web, news and paid, unless given a URL", *badKey)
	}
	for name, url := range apis {
		switch {
		case name == *badKey:
			apis[name] = httptest.NewServer(status(http.StatusUnauthorized)).URL
		case url == "":
			apis[name] = httptest.NewServer(mockAPI(name)).URL
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, *addr, apis, *dailyCredits); err != nil {
		log.Fatal(err)
	}
}

// serve returns once ctx has ended and the running requests have too.
func serve(ctx context.Context, addr string) error {
	server := &http.Server{Addr: addr, ReadHeaderTimeout: 3 * time.Second}
	stopped := make(chan error, 1)
	context.AfterFunc(ctx, func() { stopped <- server.Shutdown(context.Background()) })
	log.Printf("try http://%s/search?q=otters&lang=en", addr)
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}
