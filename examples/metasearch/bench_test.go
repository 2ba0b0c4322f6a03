package main

import (
	"net/http"
	"syscall"
	"testing"
)

// BenchmarkStart times the process from its launch until it listens.
func BenchmarkStart(b *testing.B) {
	for name, args := range map[string][]string{"plain": nil, "demo": {"-demo"}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p := start(b, nil, args...)
				b.StopTimer()
				p.stop(syscall.SIGTERM)
				b.StartTimer()
			}
		})
	}
}

// BenchmarkGet times one client's requests over loopback, with the demo's history.
func BenchmarkGet(b *testing.B) {
	p := start(b, nil, "-demo")
	p.await("degraded")
	for _, c := range []struct{ name, path string }{
		{"search-words", "/search?q=read+file"},
		{"search-name", "/search?q=http.Client.Do"},
		{"search-sentence", "/search?q=how+do+I+read+a+large+file+line+by+line+without+loading+it+into+memory"},
		{"search-pattern", "/search?q=[a-z]%2Ber$"},
		{"page", "/?q=read+file"},
		{"metrics", "/metrics"},
		{"dashboard", "/stats/"},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if status, body := get(b, p.url+c.path); status != http.StatusOK {
					b.Fatalf("status %d: %s", status, body)
				}
			}
		})
	}
}
