package watch

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	miniserver "github.com/alicebob/miniredis/v2/server"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

func TestDocumentedRightsShareWhatWasToldAndAReaderPostsByItself(t *testing.T) {
	const rights = "on >secret ~engine_stats* +scan +hmget +@connection"
	server := valkeytest.Start(t, "user reader "+rights, "user watcher "+rights+" +eval +hset +expire")
	if err := seed.Write(t.Context(), valkeytest.Client(t, server.Addr), store.DefaultLayout(), seed.Sample(time.Now().UTC(), 30)); err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]struct{ posts, warnings int }{"watcher": {1, 0}, "reader": {3, 3}} {
		var chat channel
		var log logtest.Log
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var body struct{ Text string }
			_ = json.NewDecoder(r.Body).Decode(&body) // a wrong body fails the count below
			chat.Post(r.Context(), body.Text)
		}))
		defer hook.Close()
		reader, err := stats.NewReader(stats.WithURL("valkey://" + user + ":secret@" + server.Addr))
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()

		var watchers []*Watcher
		for range 3 {
			watchers = append(watchers, New(reader, WithWebhook(hook.URL), WithEngines("news"), WithInterval(50*time.Millisecond), WithLogger(log.Logger())))
		}
		valkeytest.Eventually(t, "the posts", func() bool {
			posts, _ := chat.read()
			return len(posts) >= want.posts
		})
		time.Sleep(300 * time.Millisecond) // for any post too many
		for _, w := range watchers {
			w.Close()
		}
		posts, _ := chat.read()
		if len(posts) != want.posts || !strings.HasPrefix(posts[0], "`news` is degraded. ") || log.Count("may repeat a post") != want.warnings {
			t.Errorf("as %s, posted %q and logged %s", user, posts, &log)
		}
	}
}

func TestReplicaSendsFewCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(12 * time.Hour)
		client, server := traffic.VirtualValkey(t)
		usual := simulate.Profile{CallsPerHour: 1, Results: 10} // so few that no silence is a stop
		fleet := simulate.NewFleet(1, simulate.Engine{Name: "a", Profile: usual}, simulate.Engine{Name: "b", Profile: usual}, simulate.Engine{Name: "c", Profile: usual})
		if err := seed.Write(t.Context(), client, store.DefaultLayout(), fleet.Days(time.Now().UTC(), 42)); err != nil {
			t.Fatal(err)
		}
		reader, err := stats.NewReader(stats.WithClient(client))
		if err != nil {
			t.Fatal(err)
		}
		var commands atomic.Int64
		server.Server().SetPreHook(func(_ *miniserver.Peer, command string, _ ...string) (handled bool) {
			if command != "PING" { // the client's keep-alive
				commands.Add(1)
			}
			return false
		})
		w := unstarted(t, reader, InEveryReplica())
		w.announce("https://chat.test", new(channel).Post)
		wait(t, w.start())
		commands.Store(0)
		for _, c := range []struct {
			name string
			each func()
			most int64
		}{{"idle", func() {}, 400}, {"searching", w.Wake, 13_000}} {
			for range time.Hour / time.Second {
				c.each()
				time.Sleep(time.Second)
			}
			n := commands.Swap(0)
			if t.Logf("%s: %d commands in an hour", c.name, n); n > c.most {
				t.Errorf("want at most %d", c.most)
			}
		}
	})
}
