package valkeyconn_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for url, want := range map[string]string{
		"localhost:6380":                  "[localhost:6380] : 0 false",
		"\tcache.internal\r\n":            "[cache.internal:6379] : 0 false",
		"[::1]:7000/2":                    "[[::1]:7000] : 2 false",
		"VALKEY://host/":                  "[host:6379] : 0 false",
		"redis://:pw@host:1/3":            "[host:1] :pw 3 false",
		"valkeys://me:p%23w@host":         "[host:6379] me:p#w 0 true",
		"rediss://me:p@w@host?db=4":       "[host:6379] me:p@w 4 true",
		"valkey://a:1?addr=b:2":           "[a:1 b:2] : 0 false",
		"redis://p%40w@host":              "[host:6379] :p@w 0 false",
		"redis://me:@host":                "[host:6379] me: 0 false",
		"redis://:pw@host?ssl=true":       "[host:6379] :pw 0 true",
		"host:1?tls=True&skip_verify":     "[host:1] : 0 true",
		"valkey://host?ssl=false&":        "[host:6379] : 0 false",
		"unix:/run/valkey.sock":           "[/run/valkey.sock] : 0 false",
		"unix:///run/valkey.sock?db=1":    "[/run/valkey.sock] : 1 false",
		"unix://me:pw@/run/v@lkey/a.sock": "[/run/v@lkey/a.sock] me:pw 0 false",
	} {
		o, err := valkeyconn.ParseURL(url)
		if got := fmt.Sprintf("%v %s:%s %d %v", o.InitAddress, o.Username, o.Password, o.SelectDB, o.TLSConfig != nil); err != nil || got != want {
			t.Errorf("%q is %s, %v; want %s", url, got, err, want)
		}
	}
}

func TestMalformedURLIsRefusedWithoutShowingIt(t *testing.T) {
	for _, url := range []string{
		"", "http://u:hunter2@host", "valkey://u:12#hunter2@host", "valkey://u:12/hunter2@host", "valkey://u:12?hunter2@host",
		"valkey://u:hunter2%@host", "valkey://u:hunter2 x@host", "valkey://u:hunter2@host:port", "valkey://u:hunter2@host:70000",
		"valkey://:hunter2@host/zero", "valkey://:hunter2@host/-1", "valkey://u:hunter2", "valkey://u:a@hunter2/b@host",
		"unix://run/valkey.sock", "a:1,b:2", "valkey:/host", "/run/valkey.sock", "valkey://host?password=hunter2",
	} {
		if o, err := valkeyconn.ParseURL(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, %v", url, o.InitAddress, err)
		}
	}
}

func TestParameterThatWouldBeIgnoredIsNamed(t *testing.T) {
	for url, want := range map[string]string{
		"redis://:hunter2@host?ssl_cert_reqs=required":          `"ssl_cert_reqs"`,
		"redis://host?db=1&SSL=true":                            `"SSL"`,
		"redis://host?password=hunter2":                         `"password"`,
		"redis://host?ssl=hunter2":                              "true or false",
		"redis://host?skip_verify=true":                         "valkeys://",
		"rediss://host?ssl=false":                               "turns it off",
		"redis://host?ssl=0&tls=1":                              "turns it off",
		"unix:///run/valkey.sock?tls=true":                      "no TLS",
		"host?master_set=a&sentinel_password=x&hunter2":         "%26",
		"host?master_set=a&sentinel_password=hunter2&timeout=1": `"timeout"`,
	} {
		if _, err := valkeyconn.ParseURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", url, err, want)
		}
	}
}

// However a password is typed, it must show in no error, and so in no address.
func FuzzPasswordNeverShows(f *testing.F) {
	for _, seed := range []string{"", "#", "/", "?", "@", "1/", "%", "1?addr="} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		for _, user := range []string{"u:", ""} {
			o, err := valkeyconn.ParseURL("valkey://" + user + before + "hunter2" + after + "@host:6379")
			if shown := fmt.Sprint(err, o.InitAddress); strings.Contains(shown, "hunter2") {
				t.Error(shown)
			}
		}
	})
}
