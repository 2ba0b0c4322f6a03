package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// TestRequestBuiltFromTheDocAlone plays a server in another language. All that
// it sends and expects comes from the page; nothing comes from our packages.
func TestRequestBuiltFromTheDocAlone(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/instruments.md")
	must(t, err)
	section := func(heading string) string {
		_, text, _ := strings.Cut(string(page), "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
		return text
	}
	find := func(pattern, text string) [][]string {
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		if found == nil {
			t.Fatalf("nothing matches %s in:\n%s", pattern, text)
		}
		return found
	}
	example := section("Example")
	want := map[string]int64{}
	for _, field := range find(`(?m)^([a-z_]+) +(-?\d+)$`, example) {
		want[field[1]] = atoi(t, field[2])
	}

	// The example's request shows one point of one counter. The tables give the rest.
	request := find("(?s)```json\n(.*?)```", example)[0][1]
	sample := find(`(?s)\{\s*"name": "search.engine.calls".*?\]\s*\}\s*\},`, request)[0][0]
	var counters []string
	for _, row := range find("(?m)^\\| `(.+?)` \\| `(.+?)` \\|(.*?)\\|", section("Counters")) {
		name, unit := row[1], row[2]
		totals := find("(?m)^\\| `"+name+"` \\|(.*)\\|", example)[0][1]
		words := regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(row[3], -1)
		var points []string
		for i, total := range find(`\d+`, totals) {
			var attribute string
			if words != nil {
				attribute = fmt.Sprintf(`, {"key": %q, "value": {"stringValue": %q}}`, words[0][1], words[i+1][1])
			}
			points = append(points, fmt.Sprintf(`{"attributes": [{"key": "search.engine.name", "value": {"stringValue": "brave"}}%s],
				"startTimeUnixNano": "START", "timeUnixNano": "NOW", "asInt": %s}`, attribute, total[0]))
		}
		counters = append(counters, fmt.Sprintf(`{"name": %q, "unit": %q, "sum": {"aggregationTemporality": 2, "isMonotonic": true, "dataPoints": [%s]}},`,
			name, unit, strings.Join(points, ",")))
	}
	request = strings.Replace(request, sample, strings.Join(counters, "")+sample, 1)
	request = regexp.MustCompile(`("startTimeUnixNano": )"\w+"`).ReplaceAllString(request, fmt.Sprintf(`$1"%d"`, time.Now().Add(-time.Minute).UnixNano()))
	request = regexp.MustCompile(`("timeUnixNano": )"\w+"`).ReplaceAllString(request, fmt.Sprintf(`$1"%d"`, time.Now().UnixNano()))

	d := startDB(t)
	c := startCollector(t, d.Addr)
	for _, body := range []string{request, strings.NewReplacer(`"asInt"`, `"asDouble"`, "brave", "doubles").Replace(request), request} {
		if code := c.post(http.Header{"Content-Type": {"application/json"}}, []byte(body)); code != http.StatusOK {
			t.Fatalf("got status %d for:\n%s", code, body)
		}
	}
	d.wantHash(today("brave"), want)
	d.wantHash(today("doubles"), want)
	if timed, refused := timedCalls(d, "brave"), c.metric("otelcol_exporter_enginestats_", ""); timed != want["queries"] || refused > 0 {
		t.Errorf("%d calls have a latency, and %v points were refused or held:\n%s", timed, refused, c.log())
	}
}

func atoi(t *testing.T, text string) (n int64) {
	t.Helper()
	_, err := fmt.Sscan(text, &n)
	must(t, err)
	return n
}
