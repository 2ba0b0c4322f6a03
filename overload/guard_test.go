package overload

import (
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/engine"
)

func TestInvalidSettingsAreNamedAndChangeNothing(t *testing.T) {
	for want, change := range map[string]func(*Settings){
		"Mode is Mode(7)":                 func(s *Settings) { s.Mode = 7 },
		"Search.CPU is 95: it must be":    func(s *Settings) { s.Search.CPU = 95 },
		"Search.QueueDelay is 0s":         func(s *Settings) { s.Search.QueueDelay = 0 },
		"Indexing.Memory is NaN":          func(s *Settings) { s.Indexing.Memory = math.NaN() },
		"Indexing.BodyBytes is -1":        func(s *Settings) { s.Indexing.BodyBytes = -1 },
		"Indexing.InFlightBytes is 0":     func(s *Settings) { s.Indexing = Limits{} },
		"Duress.CPU is 0":                 func(s *Settings) { s.Duress.CPU = 0 },
		"Duress.Memory is 70":             func(s *Settings) { s.Duress.Memory = 70 },
		"Duress.Samples is 0":             func(s *Settings) { s.Duress.Samples = 0 },
		"Request.CPU is -1ms":             func(s *Settings) { s.Request.CPU = -ms },
		"Request.Bytes is -1":             func(s *Settings) { s.Request.Bytes = -1 },
		"Request.Elapsed is 0s":           func(s *Settings) { s.Request.Elapsed = 0 },
		"Call.Rate is 0":                  func(s *Settings) { s.Call.Rate = 0 },
		"Call.Rate is +Inf":               func(s *Settings) { s.Call.Rate = math.Inf(1) },
		"Call.Ratio is 2":                 func(s *Settings) { s.Call.Ratio = 2 },
		"Call.Burst is 0: it must be pos": func(s *Settings) { s.Call.Burst = 0 },
	} {
		if _, err := New(WithSettings(change)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New: got %v, want %q", err, want)
		}
		scripted(t, func(t *testing.T, r *rig) {
			if err := r.Update(change); err == nil || r.Settings() != defaultSettings() {
				t.Errorf("Update to where %s: got %v and %+v", want, err, r.Settings())
			}
		})
	}
}

func TestNilIsNamed(t *testing.T) {
	for want, opt := range map[string]Option{
		"an option is nil": nil, "the meter provider is nil": WithMeterProvider(nil), "the settings function is nil": WithSettings(nil),
	} {
		if _, err := New(opt); err == nil || err.Error() != "overload: "+want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	var g *Guard
	for want, construct := range map[string]func(){
		"the engine is nil":        func() { Wrap[int, int](g, "e", nil) },
		"the handler is nil":       func() { g.Handler(http.HandlerFunc(nil)) },
		"an option is nil":         func() { g.Handler(http.NotFoundHandler(), nil) },
		"the error handler is nil": func() { WithErrorHandler(nil) },
	} {
		func() {
			defer func() {
				if got := recover(); got != "overload: "+want {
					t.Errorf("panicked with %v, want %s", got, want)
				}
			}()
			construct()
		}()
	}
}

func TestModeIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]Mode{"enforced": Enforced, "monitor_only": MonitorOnly, "Monitor-Only": MonitorOnly, "DISABLED\r\n": Disabled} {
		if got := Mode(9); got.UnmarshalText([]byte(text)) != nil || got != want {
			t.Errorf("%q is %v, want %v", text, got, want)
		}
	}
	if err := new(Mode).UnmarshalText([]byte("shadow")); err == nil || !strings.Contains(err.Error(), "monitor_only") {
		t.Errorf("got %v, want the choices", err)
	}
}

func TestClosedGuardPassesEverything(t *testing.T) {
	g, err := New(WithSettings(func(s *Settings) { s.Search.BodyBytes = 1 }))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := g.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if g.Settings().Mode != Disabled || g.Update(func(s *Settings) { s.Mode = Enforced }) == nil {
		t.Error("it can still be enforced")
	}
	if _, err := Wrap(g, "quick", quick).Search(t.Context(), ""); engine.Classify(err) != engine.StatusOK {
		t.Error(err)
	}
}
