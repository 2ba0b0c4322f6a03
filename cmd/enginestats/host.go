package main

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// onlyHosts refuses a request that is addressed neither to this machine nor to
// one of allowed. Without it, any web page that the operator opens could point
// its own name at 127.0.0.1, and read the dashboard (DNS rebinding).
func onlyHosts(allowed []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostName(r.Host)
		ip, _ := netip.ParseAddr(host)
		if ip.IsLoopback() || host == "localhost" || slices.Contains(allowed, host) {
			next.ServeHTTP(w, r)
			return
		}
		http.Error(w, fmt.Sprintf("The host %.200q is not allowed. If it is your proxy's, add it with enginestats serve --allow-host.", host), http.StatusForbidden)
	})
}

// hostName returns the name in a HOST, a HOST:PORT or a URL, in its plain form.
func hostName(text string) string {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
}
