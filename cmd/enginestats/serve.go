package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/stats"
)

func (a *app) serveCommand() *cobra.Command {
	var addr, label string
	var hosts []string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the dashboard, and the engines' states as Prometheus metrics at /metrics",
		Args:  cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := strconv.Atoi(addr); err == nil {
				addr = net.JoinHostPort("127.0.0.1", addr)
			}
			if _, _, err := net.SplitHostPort(addr); err != nil {
				return fmt.Errorf("--addr %q is not HOST:PORT or PORT; it is where to listen, and --valkey is what to read", addr)
			}
			for i, host := range hosts {
				if hosts[i] = hostName(host); hosts[i] == "" || strings.Contains(host, "*") {
					return fmt.Errorf("--allow-host %q is not a host's name, such as stats.example.com", host)
				}
			}
			return onlyThePresent(cmd)
		},
		RunE: a.action(func(ctx context.Context) error { return a.serve(ctx, addr, label, hosts) }),
	}
	cmd.Flags().StringVar(&addr, "addr", "127.0.0.1:8090", "listen at `host:port`, or at a port of loopback; there is no login")
	cmd.Flags().StringVar(&label, "label", "", "show this `text`, such as staging, on every page")
	cmd.Flags().StringSliceVar(&hosts, "allow-host", nil, "on loopback, also answer requests for this `host`, such as a proxy's; may be repeated")
	return cmd
}

func (a *app) serve(ctx context.Context, addr, label string, hosts []string) error {
	// A user who may not read the stats should fail now, not on the first visit.
	if _, err := a.reader.Read(ctx, stats.Query{Engines: []string{"any"}}); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w; choose another --addr", err)
	}
	board := dashboard.New(a.reader, dashboard.WithLabel(label))
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", board)
	mux.Handle("GET /metrics", board.MetricsHandler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	if at, _ := netip.ParseAddrPort(listener.Addr().String()); at.Addr().IsLoopback() {
		server.Handler = onlyHosts(append(hosts, hostName(addr)), mux)
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()

	a.say(fmt.Sprintf("dashboard at http://%s/ and metrics at http://%[1]s/metrics", listener.Addr()))
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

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
