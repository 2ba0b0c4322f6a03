package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/watch"
)

// startWatch runs the command until stop, which returns its standard error.
func startWatch(t *testing.T, args ...string) (lines *bufio.Scanner, stop func() string) {
	ctx, interrupt := context.WithCancel(t.Context())
	out, stdout := io.Pipe()
	var stderr logtest.Log
	exit := make(chan int, 1)
	go func() {
		exit <- run(ctx, append([]string{"watch"}, args...), stdout, &stderr)
		stdout.Close()
	}()
	return bufio.NewScanner(out), func() string {
		interrupt()
		_, _ = io.Copy(io.Discard, out)
		code := <-exit
		if code != 0 {
			t.Errorf("watch exits with %d: %s", code, &stderr)
		}
		return stderr.String()
	}
}

func TestWatchPrintsAndPostsEachChange(t *testing.T) {
	database(t, seed.Sample(time.Now().UTC(), 20)...)
	var tries atomic.Int32
	posts := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var post struct{ Text string }
		if tries.Add(1) == 1 || json.NewDecoder(r.Body).Decode(&post) != nil {
			http.Error(w, r.URL.Path, http.StatusBadGateway)
			return
		}
		posts <- post.Text
	}))
	defer chat.Close()

	lines, stop := startWatch(t, "--webhook", chat.URL+"/hooks/hunter2")
	for _, name := range []string{"news", "wiki"} {
		if !lines.Scan() {
			t.Fatal(stop())
		}
		contains(t, lines.Text(), `^20\d\d-\S+Z `+name+` is degraded\. \w`)
		contains(t, <-posts, "^`"+name+"` is degraded\\. \\w")
	}
	if said := stop(); !strings.Contains(said, "502") || strings.Contains(said, "hunter2") {
		t.Errorf("watch says %q", said)
	}
}

func TestWatchPrintsJSONLines(t *testing.T) {
	database(t, seed.Sample(time.Now().UTC(), 20)...)
	lines, stop := startWatch(t, "--format", "json")
	defer stop()
	lines.Scan()
	var c watch.Change
	if err := json.Unmarshal(lines.Bytes(), &c); err != nil || c.Kind != watch.Degraded || c.Engine != "news" || len(c.Findings) == 0 {
		t.Errorf("%s: %v", lines.Text(), err)
	}
}
