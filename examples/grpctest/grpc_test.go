package grpctest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// A service stands for an engine. Any unary method will do.
type service struct {
	health.UnimplementedHealthServer
	handle func(context.Context) error
}

func (s service) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, s.handle(ctx)
}

// serverKey is the key under which a handler's context holds its *grpc.Server.
type serverKey struct{}

// search makes one wrapped call to a server, which is down if handle is nil.
func search(ctx context.Context, t *testing.T, handle func(context.Context) error, opts ...grpc.CallOption) callpath.Report {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if handle == nil {
		listener.Close()
	} else {
		server := grpc.NewServer()
		health.RegisterHealthServer(server, service{handle: func(ctx context.Context) error {
			return handle(context.WithValue(ctx, serverKey{}, server))
		}})
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
	}
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	e, err := otelsearch.Wrap("grpc", engine.Func(func(ctx context.Context, query string) (int, error) {
		if _, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: query}, opts...); err != nil {
			return 0, fmt.Errorf("searching: %w", err)
		}
		return 1, nil
	}), func(_ string, n int) engine.Outcome { return engine.Outcome{Results: n} })
	if err != nil {
		t.Fatal(err)
	}
	_, report, _ := callpath.Search(ctx, e, "q")
	return report
}

func TestEachCodeGetsItsVerdict(t *testing.T) {
	for code, want := range map[codes.Code]engine.Verdict{
		codes.OK:                {},
		codes.Canceled:          {Status: engine.StatusCanceled},
		codes.DeadlineExceeded:  {Status: engine.StatusTimeout},
		codes.ResourceExhausted: {Status: engine.StatusRateLimited},
		codes.PermissionDenied:  {Status: engine.StatusBlocked},
		codes.Unauthenticated:   {Status: engine.StatusError, Reason: engine.ReasonAuth},
		codes.InvalidArgument:   {Status: engine.StatusError, Reason: engine.ReasonBadRequest},
		codes.OutOfRange:        {Status: engine.StatusError, Reason: engine.ReasonBadRequest},
		codes.NotFound:          {Status: engine.StatusError, Reason: engine.ReasonBadRequest},
		codes.Internal:          {Status: engine.StatusError, Reason: engine.ReasonServer},
		codes.Unimplemented:     {Status: engine.StatusError, Reason: engine.ReasonServer},
		codes.DataLoss:          {Status: engine.StatusError, Reason: engine.ReasonServer},
		codes.Unavailable:       {Status: engine.StatusError, Reason: engine.ReasonNetwork},
		codes.Aborted:           {Status: engine.StatusError},
		99:                      {Status: engine.StatusError},
	} {
		if got := search(t.Context(), t, func(context.Context) error { return status.Error(code, "no") }).Verdict; got != want {
			t.Errorf("%v: got %+v, want %+v", code, got, want)
		}
	}
	if got := search(t.Context(), t, func(context.Context) error { return errors.New("oops") }).Verdict; got.Reason != engine.ReasonServer {
		t.Errorf("a handler's plain error: got %+v", got)
	}
	if got := search(t.Context(), t, nil).Verdict; got.Reason != engine.ReasonNetwork {
		t.Errorf("a server that is down: got %+v", got)
	}
}

func TestOnlyACallThatTheServerDidNotServeIsRefunded(t *testing.T) {
	hangUp := func(ctx context.Context) error {
		go ctx.Value(serverKey{}).(*grpc.Server).Stop()
		<-ctx.Done()
		return nil
	}
	for why, c := range map[string]struct {
		report callpath.Report
		want   int64
	}{
		"a server that is down": {search(t.Context(), t, nil), 0},
		"a bad query":           {search(t.Context(), t, func(context.Context) error { return status.Error(codes.InvalidArgument, "no") }), 0},
		"a rate limit":          {search(t.Context(), t, func(context.Context) error { return status.Error(codes.ResourceExhausted, "no") }), 0},
		"too large an answer":   {search(t.Context(), t, func(context.Context) error { return nil }, grpc.MaxCallRecvMsgSize(1)), 1},
		"a broken connection":   {search(t.Context(), t, hangUp), 1},
	} {
		if got := c.report.Cost(1, false); got != c.want || c.report.Verdict.Status == engine.StatusOK {
			t.Errorf("%s: %+v costs %d", why, c.report.Verdict, got)
		}
	}
}

func TestEndedContextIsNoEngineError(t *testing.T) {
	expiring, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if got := search(expiring, t, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }).Verdict; got.Status != engine.StatusTimeout {
		t.Errorf("a deadline: got %+v", got)
	}
	caller, hangUp := context.WithCancel(t.Context())
	if got := search(caller, t, func(ctx context.Context) error { hangUp(); <-ctx.Done(); return nil }).Verdict; got.Status != engine.StatusCanceled {
		t.Errorf("a caller who hangs up: got %+v", got)
	}
}
