package overload

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const hoarded = "cancelled task with reason: heap usage exceeded [800mb >= 5mb]"

var hoarder = cost{bytes: 800 * mib}

func TestCancelledRequestGets429WhateverItWrites(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"nothing":  ok,
		"an error": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "gone", http.StatusInternalServerError) },
		"a copy": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusOK)
			_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("[]"))
		},
		"a part": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "2")
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Cache-Control", "max-age=60")
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, "[]")
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(t *testing.T, r *rig) {
				w := r.serve(get(), func(w http.ResponseWriter, req *http.Request) {
					_ = r.occupy(req.Context(), hoarder)
					answer(w, req)
				})
				r.step()
				wantError(t, w, http.StatusTooManyRequests, "task_cancelled_exception", hoarded)
				for _, name := range []string{"Content-Length", "Content-Encoding", "Cache-Control"} {
					if value := w.Header().Get(name); value != "" {
						t.Errorf("%s: %s was left", name, value)
					}
				}
			})
		})
	}
}

func TestOnlyTheCostlyEngineOfARequestIsCancelled(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		search := func(allowPartial bool) *httptest.ResponseRecorder {
			w := r.serve(get(), func(w http.ResponseWriter, req *http.Request) {
				_, failed := Wrap(r.Guard, "costly", r.costly(hoarder)).Search(req.Context(), "")
				answer, err := Wrap(r.Guard, "quick", quick).Search(req.Context(), "")
				if allowPartial || !WriteError(w, errors.Join(err, failed)) {
					_, _ = io.WriteString(w, answer)
				}
			})
			r.run(time.Second)
			return w
		}
		if w := search(true); w.Code != http.StatusOK || w.Body.String() != "answer" {
			t.Errorf("with partial results: %d %s", w.Code, w.Body)
		}
		wantError(t, search(false), http.StatusTooManyRequests, "task_cancelled_exception", hoarded)
		r.wantStat("search_backpressure.search_task.cancellation_stats.cancellation_count", 0.0)
		r.wantStat("search_backpressure.search_task.completion_count", 2.0)
		r.wantStat("search_backpressure.search_shard_task.cancellation_stats.cancellation_count", 2.0)
	})
}

func TestWriteErrorLeavesOtherErrorsAlone(t *testing.T) {
	for _, err := range []error{nil, context.Canceled, engine.ErrRateLimited, &engine.RefusedError{Cause: engine.CauseSuspended}} {
		if w := httptest.NewRecorder(); WriteError(w, err) || StatusCode(err) != 0 || len(w.Header()) > 0 || w.Body.Len() > 0 {
			t.Errorf("answered %v", err)
		}
	}
}

func TestFanOutThatTheGuardRefusedIsAnsweredAsOverload(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		failing := func(err error) engine.Engine[engine.Query, engine.Response] {
			return engine.Func(func(context.Context, engine.Query) (engine.Response, error) { return engine.Response{}, err })
		}
		group, err := fanout.New(map[string]engine.Engine[engine.Query, engine.Response]{
			"a resting one": failing(&engine.RefusedError{Cause: engine.CauseSuspended}),
			"local":         Wrap(r.Guard, "local", failing(nil)),
		})
		if err != nil {
			t.Fatal(err)
		}
		r.flood()
		_, err = group.Search(t.Context(), engine.Query{Text: "go"})
		w := httptest.NewRecorder()
		if !WriteError(w, err) || StatusCode(err) != http.StatusTooManyRequests {
			t.Fatalf("%v is not taken for the guard's", err)
		}
		wantError(t, w, http.StatusTooManyRequests, "rejected_execution_exception", "rejected by admission control: queue delay exceeded [1s >= 25ms]")
	})
}

func TestErrorHandlerAnswersInPlaceOfJSON(t *testing.T) {
	page := WithErrorHandler(func(w http.ResponseWriter, r *http.Request, err error) {
		w.WriteHeader(StatusCode(err))
		_, _ = io.WriteString(w, "<p>Busy at "+r.URL.Path)
	})
	scripted(t, func(t *testing.T, r *rig) {
		cancelled := r.serve(get(), func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "text/csv")
			_ = r.occupy(req.Context(), hoarder)
			_, _ = io.WriteString(w, "a,b")
		}, page)
		r.step()
		r.flood()
		for _, w := range []*httptest.ResponseRecorder{cancelled, r.serve(get(), ok, page)} {
			if w.Code != http.StatusTooManyRequests || w.Body.String() != "<p>Busy at /" || w.Header().Get("Retry-After") != "1" || w.Header().Get("Content-Type") == "text/csv" {
				t.Errorf("got %d %v %s", w.Code, w.Header(), w.Body)
			}
		}
	})
}

func TestNestedTasksAreAdmittedOnce(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		err := errors.New("not called")
		inner := r.Handler(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			_, err = Wrap(r.Guard, "quick", quick).Search(req.Context(), "")
		}))
		var detached context.Context
		r.serve(get(), func(w http.ResponseWriter, req *http.Request) {
			r.flood()
			inner.ServeHTTP(w, req)
			detached = context.WithoutCancel(req.Context())
		})
		if err != nil {
			t.Error(err)
		}
		r.step()
		r.wantStat("search_backpressure.search_task.completion_count", 1.0)
		if _, err := Wrap(r.Guard, "quick", quick).Search(detached, ""); !errors.Is(err, engine.ErrRefused) {
			t.Errorf("a call after its request had ended got %v, want a refusal", err)
		}
	})
}

func TestRequestPaysForItsManySmallCalls(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.saturate()
		w := r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			for req.Context().Err() == nil {
				ctx, cancel := context.WithTimeout(req.Context(), 30*ms)
				_, _ = Wrap(r.Guard, "small", r.costly(hog)).Search(ctx, "")
				cancel()
			}
		})
		if r.run(200 * ms); w.Code != http.StatusTooManyRequests {
			t.Errorf("got %d", w.Code)
		}
	})
}

func TestRequestPaysForCallsTooShortToBeKnown(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		r.warm()
		r.saturate()
		w := r.serve(get(), func(_ http.ResponseWriter, req *http.Request) {
			inTask(req.Context(), r.Guard, func(ctx context.Context) {
				id, _ := pprof.Label(ctx, task.Label)
				r.running[id] = 1
			})
			<-req.Context().Done()
		})
		if r.run(200 * ms); w.Code != http.StatusTooManyRequests {
			t.Errorf("got %d", w.Code)
		}
	})
}

func TestIndexingIsNeverCancelled(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		index := func(_ http.ResponseWriter, req *http.Request) { _ = r.occupy(req.Context(), cost{bytes: 400 * mib}) }
		alone := r.serve(get(), index, ForIndexing())
		nested := r.serve(get(), r.Handler(http.HandlerFunc(index), ForIndexing()).ServeHTTP)
		if r.run(time.Minute); alone.Code != http.StatusOK || nested.Code != http.StatusOK {
			t.Errorf("got %d, and %d inside another handler", alone.Code, nested.Code)
		}
		r.wantStat("duress.memory", true)
	})
}

var smallBodies = WithSettings(func(s *Settings) {
	s.Search.BodyBytes, s.Search.InFlightBytes = 100, 150
	s.Indexing.BodyBytes, s.Indexing.InFlightBytes = 2000, 1000
})

func post(size int, chunked bool) *http.Request {
	var body io.Reader = strings.NewReader(strings.Repeat("x", size))
	if chunked {
		body = iotest.OneByteReader(body)
	}
	return httptest.NewRequest(http.MethodPost, "/", body)
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	_, _ = w.Write(body)
}

func (r *rig) bytesInFlight() bool { return r.routes[task.Search].inFlight.Load() != 0 }

func TestBodiesAreLimited(t *testing.T) {
	const refused, prefix = "rejected_execution_exception", "rejected by admission control: "
	for name, chunked := range map[string]bool{"declared": false, "chunked": true} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(t *testing.T, r *rig) {
				wantEcho := func(size int, opts ...HandlerOption) {
					t.Helper()
					if w := r.serve(post(size, chunked), echo, opts...); w.Code != http.StatusOK || w.Body.Len() != size {
						t.Errorf("%d bytes got %d %s", size, w.Code, w.Body)
					}
				}
				wantEcho(100)
				wantError(t, r.serve(post(101, chunked), echo), http.StatusRequestEntityTooLarge, refused,
					prefix+"request size exceeded [101b >= 100b]")
				wantError(t, r.serve(post(1001, chunked), echo, ForIndexing()), http.StatusRequestEntityTooLarge, refused,
					prefix+"request size exceeded [1001b >= 1000b]")

				release := make(chan struct{})
				r.serve(post(100, chunked), func(w http.ResponseWriter, req *http.Request) { echo(w, req); <-release })
				wantEcho(50)
				wantEcho(1000, ForIndexing())
				wantError(t, r.serve(post(51, chunked), echo), http.StatusTooManyRequests, refused,
					prefix+"size of requests in flight exceeded [151b >= 150b]")
				close(release)
				synctest.Wait()
				wantEcho(100)

				r.wantStat("admission_control.global_request_size.transport.rejection_count.search", 1.0)
				r.wantStat("admission_control.global_in_flight_bytes.transport.rejection_count.search", 1.0)
				if r.bytesInFlight() {
					t.Error("bytes are left in flight")
				}
			}, smallBodies)
		})
	}
}

func TestMonitorOnlyCountsALargeBodyOnce(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		for _, chunked := range []bool{false, true} {
			if w := r.serve(post(500, chunked), echo); w.Body.Len() != 500 {
				t.Errorf("got %d %s", w.Code, w.Body)
			}
		}
		r.wantStat("admission_control.global_request_size.transport.rejection_count.search", 2.0)
	}, smallBodies, WithMode(MonitorOnly))
}

func TestPanicEndsTheTask(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		defer func() {
			if p := recover(); p != "bug" || len(r.tasks.Running()) > 0 || r.bytesInFlight() {
				t.Errorf("recovered %v, with %d tasks left", p, len(r.tasks.Running()))
			}
		}()
		buggy := Wrap(r.Guard, "buggy", engine.Func(func(context.Context, int) (int, error) { panic("bug") }))
		r.Handler(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			_, _ = io.ReadAll(req.Body)
			_, _ = buggy.Search(req.Context(), 0)
		})).ServeHTTP(httptest.NewRecorder(), post(10, false))
	})
}

func TestMatchedPatternReachesOuterMiddleware(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		mux, req := http.NewServeMux(), get()
		mux.HandleFunc("GET /{$}", ok)
		if r.Handler(mux).ServeHTTP(httptest.NewRecorder(), req); req.Pattern != "GET /{$}" {
			t.Errorf("the pattern is %q", req.Pattern)
		}
	})
}

func TestUploadedFilesAreRemoved(t *testing.T) {
	scripted(t, func(t *testing.T, r *rig) {
		req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(
			"--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\ndocuments\r\n--b--\r\n"))
		req.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		var form *multipart.Form
		r.serve(req, func(_ http.ResponseWriter, req *http.Request) {
			_ = req.ParseMultipartForm(0)
			form = req.MultipartForm
		})
		if _, err := form.File["f"][0].Open(); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("opening the upload afterwards gave %v", err)
		}
	})
}

// fetch sends a request through a real server, behind a real Guard for which
// memory is always short and one byte is too many.
func fetch(t *testing.T, h http.HandlerFunc) *http.Response {
	t.Helper()
	g, err := New(WithSettings(func(s *Settings) { s.Duress.Memory, s.Request.Bytes = 1e-9, 1 }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	server := httptest.NewServer(g.Handler(h))
	t.Cleanup(server.Close)
	client := server.Client()
	client.Timeout = time.Minute
	resp, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func TestRealGuardCancelsOverHTTP(t *testing.T) {
	resp := fetch(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		AddBytes(r.Context(), 1)
		<-r.Context().Done()
	})
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusTooManyRequests || lookup(t, body, "error.root_cause.type") != "task_cancelled_exception" {
		t.Errorf("got %s %s", resp.Status, body)
	}
}

func TestStreamIsFlushedAndAbortedIfCancelled(t *testing.T) {
	received := make(chan struct{})
	resp := fetch(t, func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		_, _ = io.WriteString(w, "first\n")
		if err := errors.Join(controller.SetWriteDeadline(time.Now().Add(time.Minute)), controller.Flush()); err != nil {
			t.Error(err)
		}
		<-received
		AddBytes(r.Context(), 1)
		<-r.Context().Done()
		_, _ = io.WriteString(w, "last\n")
	})
	defer resp.Body.Close()
	body := bufio.NewReader(resp.Body)
	first, _ := body.ReadString('\n')
	close(received)
	if rest, err := io.ReadAll(body); first != "first\n" || string(rest) != "last\n" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %q, then %q and %v", first, rest, err)
	}
}

func TestHijackingWorks(t *testing.T) {
	resp := fetch(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 418 Hijacked\r\nContent-Length: 0\r\n\r\n")
	})
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusTeapot {
		t.Errorf("got %s", resp.Status)
	}
}
