package traffic

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/valkey-io/valkey-go"
)

// VirtualValkey returns a client of a miniredis that it reaches through memory.
// With no socket to wait on, both can run in a synctest bubble, where the
// server's TIME is virtual too.
func VirtualValkey(t testing.TB) (valkey.Client, *miniredis.Miniredis) {
	t.Helper()
	mini := miniredis.RunT(t)
	server := mini.Server()
	server.Close() // which stops only its listener
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{"virtual"}, ForceSingleClient: true, DisableCache: true, DisableRetry: true,
		AlwaysPipelining: true, PipelineMultiplex: -1, RingScaleEachConn: 8,
		Dialer: net.Dialer{KeepAlive: 1000 * time.Hour}, // or the client's pings would count as commands
		DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
			near, far := net.Pipe()
			server.ServeConn(far)
			return near, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client, mini
}
