package grpctest

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthserver "google.golang.org/grpc/health"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
)

func TestWinningStreamOutlivesTheChainsTimeout(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	server, source := grpc.NewServer(), healthserver.NewServer()
	health.RegisterHealthServer(server, source)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	defer conn.Close()

	const timeout = 2 * time.Second
	watch := engine.Func(func(ctx context.Context, name string) (health.Health_WatchClient, error) {
		return health.NewHealthClient(conn).Watch(ctx, &health.HealthCheckRequest{Service: name})
	})
	chain, err := fallback.New([]engine.Engine[string, health.Health_WatchClient]{watch}, fallback.WithTimeout(timeout))
	check(err)
	stream, err := chain.Search(t.Context(), "")
	check(err)
	_, err = stream.Recv()
	check(err)

	time.Sleep(timeout * 5 / 4)
	source.Shutdown() // which sends one more message
	_, err = stream.Recv()
	check(err)
}
