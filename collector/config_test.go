package collector_test

import (
	"fmt"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelsearch/otelsearch/collector"
)

type settings = map[string]any

func configure(t testing.TB, s settings) *collector.Config {
	t.Helper()
	c := collector.NewFactory().CreateDefaultConfig().(*collector.Config)
	must(t, confmap.NewFromStringMap(s).Unmarshal(c))
	return c
}

func TestConfigFollowsTheConventions(t *testing.T) {
	c := configure(t, settings{"url": "valkey://:hunter2@127.0.0.1:1", "sending_queue": settings{"queue_size": 5}})
	must(t, componenttest.CheckConfigStruct(c))
	must(t, confmap.Validate(c))
	if !c.QueueConfig.Get().WaitForResult {
		t.Error("tuning the queue made it acknowledge early")
	}
	printed := confmap.New()
	must(t, printed.Marshal(c))
	if text := fmt.Sprintf("%v %+v", printed.ToStringMap(), c); strings.Contains(text, "hunter2") {
		t.Errorf("the password shows in %s", text)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	const url = "127.0.0.1:1"
	for want, s := range map[string]settings{
		"url is required":    {},
		"url: invalid":       {"url": "http://:hunter2@" + url},
		"prefix":             {"url": url, "prefix": "a{b}"},
		"TTL":                {"url": url, "ttl": "0s"},
		"timezone: unknown ": {"url": url, "timezone": "Paris"},
	} {
		if err := confmap.Validate(configure(t, s)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v for %v, want %q", err, s, want)
		}
	}
}
