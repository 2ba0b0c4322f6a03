package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/alicebob/miniredis/v2"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

var june10 = time.Date(2026, 6, 10, 0, 0, 0, 0, time.UTC)

// database sets VALKEY_URL to a server that holds days.
func database(t *testing.T, days ...stats.Day) *miniredis.Miniredis {
	t.Helper()
	server := miniredis.RunT(t)
	t.Setenv("VALKEY_URL", "valkey://"+server.Addr())
	if err := seed.Write(t.Context(), valkeytest.Client(t, server.Addr()), store.DefaultLayout(), days); err != nil {
		t.Fatal(err)
	}
	return server
}

// sample ends with the whole of 10 June.
func sample() []stats.Day { return seed.Sample(june10.AddDate(0, 0, 1), 30) }

// enginestats runs the command, and checks its exit code.
func enginestats(t *testing.T, want int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	if code := run(t.Context(), args, &out, &errOut); code != want {
		t.Fatalf("%q exits with %d, want %d\n%s%s", args, code, want, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func decode[T any](t *testing.T, text string) (items []T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &items); err != nil || items == nil {
		t.Fatalf("%v in %q", err, text)
	}
	return items
}

func readCSV(t *testing.T, text string) [][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return rows
}

func contains(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

func TestShowGivesTheSameFiguresInEachFormat(t *testing.T) {
	server := database(t, stats.Day{
		Engine: "brave", Start: june10,
		Totals: stats.Totals{Queries: 8, ResultsReturned: 30, Errors: 2, RateLimited: 1, TotalLatencyMS: 100, TotalScore: -4000},
	})
	server.HSet("engine_stats:idle:2026-06-09", "queries", "0")
	server.HSet(store.DefaultLayout().Keys("brave", june10).Detail, "v", "1", "day", "0:3 2:1 7:9 8:1 11:50000 15:1200 22:3 26:2 27:42 29:1 39:4 203:1 226:40 229:2", "h9", "0:2 7:9 11:3000")
	show := func(args ...string) string {
		out, _ := enginestats(t, 0, append([]string{"show", "--day", "2026-06-10", "--days", "2"}, args...)...)
		return out
	}

	want := `[
{"engine":"brave","day":"2026-06-10","queries":8,"results_returned":30,"errors":2,"rate_limited":1,"total_latency_ms":100,"total_score":-4000,` +
		`"avg_latency_ms":12.5,"avg_score":-0.5,"error_rate":0.25,"rate_limit_rate":0.125,"detail":{"calls":4,"ok_calls":3,"rate_limited_calls":0,` +
		`"blocked_calls":1,"error_calls":0,"timeout_calls":0,"canceled_calls":0,"shed_calls":0,"results":9,"score":0,"latency_us":50000,` +
		`"empty":1,"partial":0,"off_topic":0,"empty_share":0.3333333333333333,"partial_share":0,"off_topic_share":0,"p50_ms":15,"p95_ms":19.5,"p99_ms":19.9,` +
		`"reason_auth":0,"reason_quota":0,"reason_captcha":1,"reason_bad_request":0,"reason_server":0,"reason_network":0,"reason_parse":0,` +
		`"reason_panic":0,"reason_late":0,"refused":42,"refused_other":0,"refused_overload":0,"refused_suspended":40,"refused_saturated":0,` +
		`"refused_rate":0,"refused_quota":2,"credits":1200,"chain_answered":2,"chain_refused":42,"chain_failed":0,"chain_unaccepted":1,` +
		`"chain_late":0,"backup_calls":3},"signals":{}},
{"engine":"idle","day":"2026-06-09","queries":0,"results_returned":0,"errors":0,"rate_limited":0,"total_latency_ms":0,"total_score":0,` +
		`"avg_latency_ms":0,"avg_score":0,"error_rate":0,"rate_limit_rate":0,"detail":null,"signals":{}}
]
`
	if got := regexp.MustCompile(`"signals":{.*?}`).ReplaceAllString(show("--format", "json"), `"signals":{}`); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	contains(t, show("--format", "csv"), `^engine,day,queries,.*,p99_ms,reason_auth,.*,signal_avg_latency_ms\n`,
		`\nbrave,2026-06-10,8,30,2,1,100,-4000,12.5,-0.5,0.25,0.125,4,3,.*,19.9,0,0,1,`, `\nidle,2026-06-09(,0){10},{44}0,+\n$`)
	contains(t, show(), `^ENGINE +DAY +QUERIES +UNANSWERED .* CANCELED +REFUSED `, `\nidle +2026-06-09 +0( +-)+\n$`,
		`\nbrave +2026-06-10 +8 +92% +25% +13% +25% +0 +42 +33% .* captcha 1; refused: suspended 40, quota 2\n`,
		` 1,200 +answered 2; passed over: refused 42, unaccepted 1; as backup 3 `)
	contains(t, show("--hours"), `\nbrave +2026-06-10T09:00:00Z +2 +0% .* 4.5 +0 +1.5 ms`)
	server.HSet(store.DefaultLayout().Keys("brave", june10).Minutes, store.MinuteField(1430), store.MinuteValue(1430, "5:3 224:1"))
	contains(t, show("--minutes"), `\nbrave +2026-06-10T23:50:00Z +3 +100% .* 3 +1 .* refused: other 1\n$`)
	if hours := decode[struct{ Hour string }](t, show("--hours", "--format=json")); len(hours) != 1 || hours[0].Hour != "2026-06-10T09:00:00Z" {
		t.Errorf("hours = %v", hours)
	}
}

func TestShowHasEachSignalAsTheFindingsDo(t *testing.T) {
	days := sample()
	database(t, days...)
	out, _ := enginestats(t, 0, "show", "--day", "2026-06-10", "--days", "30", "--format", "json")
	slices.SortStableFunc(days, func(a, b stats.Day) int { return strings.Compare(a.Engine, b.Engine) })
	for i, shown := range decode[struct{ Signals map[string]*float64 }](t, out) {
		for _, s := range quality.Signals() {
			want, known := s.OfTotals(days[i].Totals, days[i].Detail)
			if got := shown.Signals[s.String()]; (got != nil) != known || known && *got != want {
				t.Fatalf("%s of %+v is %v, want %v", s, days[i], got, want)
			}
		}
	}
}

func TestCheckExitsWithOneOnlyIfAnEngineIsDegraded(t *testing.T) {
	database(t, sample()...)
	type report struct {
		Engine, State string
		Findings      []struct{ Signal string }
	}
	out, _ := enginestats(t, 1, "check", "--day", "2026-06-10", "--format", "json")
	states := map[string]string{}
	for _, r := range decode[report](t, out) {
		if states[r.Engine] = r.State; r.Findings == nil || (len(r.Findings) > 0) != (r.State == "degraded") {
			t.Errorf("got %+v", r)
		}
	}
	want := map[string]string{"news": "degraded", "wiki": "degraded", "legacy": "healthy", "products": "healthy", "web": "healthy", "videos": "healthy"}
	if !reflect.DeepEqual(states, want) {
		t.Errorf("states = %v, want %v", states, want)
	}

	out, _ = enginestats(t, 1, "check", "--day", "2026-06-10")
	contains(t, out, `FINDINGS\nnews +degraded +Off-topic share`, `\nlegacy +healthy +none; not judged: .*daily totals`, `\nweb +healthy +none\n`)
	out, _ = enginestats(t, 1, "check", "--day", "2026-06-10", "--format", "csv")
	if rows := readCSV(t, out); !slices.Equal(rows[2][:3], []string{"news", "degraded", "off_topic_share"}) {
		t.Errorf("rows = %q", rows)
	}
	enginestats(t, 0, "check", "--day", "2026-06-05")
}

func TestWeightsTrustADegradedEngineLess(t *testing.T) {
	database(t, sample()...)
	out, _ := enginestats(t, 0, "weights", "--day", "2026-06-10", "--format", "json")
	weight := map[string]float64{}
	for _, c := range decode[struct {
		Engine string
		Weight float64
	}](t, out) {
		weight[c.Engine] = c.Weight
	}
	if weight["news"] <= 0 || weight["news"] >= weight["web"] {
		t.Errorf("weights = %v", weight)
	}
	out, note := enginestats(t, 0, "weights", "--day", "2026-06-10")
	contains(t, out+note, `\nnews +degraded +0\.\d+ `, "RELIABILITY +HEALTH +TRUST", "not from relevance judgments")
}

func TestNamesStayText(t *testing.T) {
	inCSV := map[string]string{
		"=1+1": "'=1+1", "+a": "'+a", "-a": "'-a", "@a": "'@a", " =a": "' =a", "＝a": "'＝a", "a;=b": "a;'=b", `"=a`: `'"=a`,
		"\t=a": `"\t=a"`, "a\x1b[2J\r\n": `"a\x1b[2J\r\n"`, "a\u009b\u202e\U000e0001": `"a\u009b\u202e\U000e0001"`, "a\xff": `"a\xff"`,
		`a, "b"`: `a, "b"`, "a-b": "a-b", "百度": "百度",
	}
	var days []stats.Day
	for name := range inCSV {
		days = append(days, stats.Day{Engine: name, Start: june10, Totals: stats.Totals{Queries: 1}})
	}
	database(t, days...).HSet("engine_stats:\x1b[2J\n", "a", "1")
	slices.SortFunc(days, func(a, b stats.Day) int { return strings.Compare(a.Engine, b.Engine) })

	for _, command := range []string{"show", "check", "weights"} {
		outputs := map[string]string{}
		for _, format := range []string{"table", "csv", "json"} {
			out, note := enginestats(t, 0, command, "--day", "2026-06-10", "--format", format)
			if outputs[format] = out; strings.ContainsFunc(out+note, func(r rune) bool {
				return r != '\n' && !unicode.IsGraphic(r) || r == unicode.ReplacementChar
			}) {
				t.Errorf("%s as %s prints %q", command, format, out+note)
			}
			contains(t, note, `skipped key "engine_stats:\\x1b`)
		}
		rows, objects := readCSV(t, outputs["csv"])[1:], decode[struct{ Engine string }](t, outputs["json"])
		for i, d := range days {
			if rows[i][0] != inCSV[d.Engine] || objects[i].Engine != d.Engine && d.Engine != "a\xff" {
				t.Errorf("%s writes %q as %q in CSV and %q in JSON", command, d.Engine, rows[i][0], objects[i].Engine)
			}
		}
	}
}

func TestTableAlignsWideNames(t *testing.T) {
	server := database(t)
	for _, name := range []string{"百度搜索", "cafe\u0301", "🦆", "web"} {
		server.HSet("engine_stats:"+name+":2026-06-10", "queries", "1")
	}
	out, _ := enginestats(t, 0, "show", "--day", "2026-06-10")
	contains(t, out, "^ENGINE {4}DAY", "\n百度搜索 {2}2026", "\ncafe\u0301 {6}2026", "\n🦆 {8}2026", "\nweb {7}2026")
}

func TestLostOutputAndInterruptionAreFailures(t *testing.T) {
	database(t, sample()...)
	reader, closed := io.Pipe()
	reader.Close()
	for _, format := range []string{"table", "json", "csv"} {
		if code := run(t.Context(), []string{"check", "--day", "2026-06-10", "--format", format}, closed, io.Discard); code != 2 {
			t.Errorf("%s to a closed pipe exits with %d", format, code)
		}
	}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var message bytes.Buffer
	if code := run(ctx, []string{"check"}, io.Discard, &message); code != 2 || message.String() != "enginestats: interrupted\n" {
		t.Errorf("exits with %d and says %q", code, &message)
	}
}

func TestFlagsWorkAsPeopleTypeThem(t *testing.T) {
	server := database(t)
	server.HSet("shop:a, b:2026-06-01", "queries", "7")
	t.Setenv("VALKEY_URL", "")
	for _, args := range [][]string{
		{"--day", "2026-06-01"}, {"--day", " 2026-6-1 "}, {"--day=2026/06/01", "--format", "CSV"},
		{"--day", "2026-06-08", "--days", "08"}, {"--day", "2026-06-07", "--days", "7d", "--engine", "a, b"},
		{"--day", "2026-06-01", "--timezone", "Pacific/Kiritimati"}, {"--day", "2026-06-01", "--timezone", "utc"},
		{"--day", "20260601", "--timezone", "europe/berlin"}, {"--day", "2026-06-02T01:00:00+02:00"}, {"--day", "2026-06-01 9:30", "--timezone", "-08:00"},
	} {
		out, _ := enginestats(t, 0, append([]string{"--valkey", server.Addr(), "--prefix", "shop:", "show"}, args...)...)
		contains(t, out, `a, b"?[ ,]+2026-06-01[ ,]+7`)
	}
}

func TestDayEndsInTheZone(t *testing.T) {
	zone, err := parseZone("America/Santiago") // where 6 September has no midnight
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 9, 7, 8, 0, 0, 0, zone)
	for text, want := range map[string]string{
		"Today": "09-07 08:00", "2026-09-07": "09-07 08:00", "yesterday": "09-06 23:59", "2026-09-06": "09-06 23:59", "2026-09-05": "09-05 23:59",
		"20260906": "09-06 23:59", "2026-09-07T02:15:00.5Z": "09-06 23:15", "2026-09-07 07:30": "09-07 07:30", "2026-09-07T12:30:00+0200": "09-07 07:30",
		"2026-09-07t22:00:00-03:00": "09-07 08:00",
	} {
		if got, err := parseDay(text, now); err != nil || got.Format("01-02 15:04") != want {
			t.Errorf("%s gives %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestZoneIsFoundInAnyCaseOrByOffset(t *testing.T) {
	for text, want := range map[string]string{
		"europe/berlin": "+02:00", "AMERICA/NEW YORK": "-04:00", "us/pacific": "-07:00", "africa/dar_es_salaam": "+03:00",
		"america/port-au-prince": "-04:00", "etc/gmt+5": "-05:00", "+05:30": "+05:30", "-0330": "-03:30", "UTC+2": "+02:00", "-00:30": "-00:30",
	} {
		if zone, err := parseZone(text); err != nil || june10.In(zone).Format("-07:00") != want {
			t.Errorf("%s gives %v, %v; want %s", text, zone, err, want)
		}
	}
}

func TestWritersZoneIsUsedAndAnotherIsNamed(t *testing.T) {
	server := database(t)
	server.HSet("engine_stats_zone", "name", "Asia/Kolkata", "offset", "19800", "renewed", "1781000000")
	server.HSet(store.DefaultLayout().Keys("e", june10).Detail, "v", "1", "day", "0:1", "h9", "0:1")
	show := []string{"show", "--hours", "--day", "2026-06-10"}
	for _, args := range [][]string{show, append(show, "--timezone", "+05:30")} {
		out, note := enginestats(t, 0, args...)
		contains(t, out+note, `2026-06-10T09:00:00\+05:30 .*\n$`)
	}
	_, note := enginestats(t, 0, append(show, "--timezone", "UTC")...)
	contains(t, note, "time zone is Asia/Kolkata, so days and hours read in UTC are wrong")
}

func TestVersionNeedsNoValkey(t *testing.T) {
	t.Setenv("VALKEY_URL", "")
	out, _ := enginestats(t, 0, "--version")
	contains(t, out, `^enginestats version \S+\n$`)
}

func TestFailureIsOneLineWithoutThePassword(t *testing.T) {
	server := database(t)
	server.RequireAuth("right")
	url := "valkey://:hunter2@" + server.Addr()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	t.Setenv("VALKEY_URL", "")
	for args, want := range map[string]string{
		"check":                 "VALKEY_URL",
		"check --valkey " + url: "WRONGPASS",
		"serve --valkey " + url: "WRONGPASS",
		"show --valkey valkey://:hunter2@" + valkeytest.FreeAddr(t):                   "connecting to Valkey at 127.0.0.1.*refused",
		"serve --valkey :right@" + server.Addr() + " --addr " + taken.Addr().String(): "another --addr",
		"show --valkey valkey://:hunter2#@" + server.Addr():                           `want valkey://\[USER:PASSWORD@\]HOST.*%23`,
		"show --valkey " + server.Addr():                                              "wants a password",
		"show --day --valkey=" + url:                                                  "not a date",
		"check " + url:                                                                "unknown command",
		url:                                                                           "unknown command",
		"check " + server.Addr() + "?sentinel_password=hunter2":                       "unknown command",
		"show -valkey=" + url:                                                         "see enginestats show --help",
		"show brave":                                                                  "--engine NAME",
		"watch --valkey " + url:                                                       "WRONGPASS",
		"watch https://chat.test/hooks/hunter2":                                       "unknown command",
		"watch --webhook chat.test/hooks/hunter2":                                     "scheme https",
		"watch --webhook=":                                                            "scheme https",
		"watch --interval https://chat.test/hooks/hunter2":                            "invalid argument",
		"watch --interval 0s":                                                         "not positive",
		"watch --format csv":                                                          "text or json",
		"watch --day yesterday":                                                       "the present",
		"serve --allow-host *":                                                        "not a host's name",
		"show --timezone +25:00":                                                      "an offset such as",
		"chek":                                                                        "check",
		"show --format xml":                                                           "table, json or csv",
		"show --day 10.06.2026":                                                       "YYYY-MM-DD",
		"show --day 2026-02-30":                                                       "YYYY-MM-DD",
		"check --day 2999-01-01":                                                      "in the future",
		"show --timezone Berlin":                                                      "Europe/Berlin",
		"serve --day yesterday":                                                       "the present",
		"show --days -1":                                                              "from 1 to",
		"show --valkey " + url + " --days " + url:                                     "from 1 to",
		"serve --valkey " + url + " --addr " + url:                                    "where to listen",
		"serve --addr=":                                                               "HOST:PORT or PORT",
		"show --engine= --valkey " + url:                                              "name is empty",
		"show --days 0 --valkey " + url:                                               "from 1 to",
		"show --prefix {a} --valkey " + url:                                           "brace",
	} {
		out, message := enginestats(t, 2, strings.Fields(args)...)
		if contains(t, message, "^enginestats: .*"+want+".*\n$"); out != "" || strings.Contains(message, "hunter2") {
			t.Errorf("%s prints %q and %q", args, out, message)
		}
	}
	t.Setenv("VALKEY_URL", url)
	if help, _ := enginestats(t, 0, "show", "--help"); strings.Contains(help, "hunter2") {
		t.Error("the help has the password")
	}
}

func TestFindingNothingSaysWhatToDo(t *testing.T) {
	server := database(t)
	for command, code := range map[string]int{"show": 0, "check": 2, "weights": 2} {
		out, hint := enginestats(t, code, command, "--format", "json")
		if contains(t, hint, "no stats under the prefix.*otelsearch.Wrap"); len(decode[struct{}](t, out)) > 0 {
			t.Errorf("%s prints %s", command, out)
		}
	}
	server.HSet("engine_stats:brave:2020-01-02", "queries", "1")
	_, hint := enginestats(t, 0, "show")
	contains(t, hint, "try --day 2020-01-02")
	_, hint = enginestats(t, 0, "show", "--day", "2020-01-02", "--engine", "brave", "--engine", "Bravo")
	contains(t, hint, `no stats for "Bravo"; this database has "brave"\n`)

	// The advice is never a day that --day refuses, or that was just read.
	server.HSet("engine_stats:early:2999-01-01", "queries", "1")
	server.HSet("engine_stats:broken:2020-01-03", "queries", "many")
	for args, want := range map[string]string{
		"show":                                  "to 2999-01-01, so try --day 2020-01-02",
		"show --engine early":                   "in the future, so check --timezone",
		"show --engine broken --day 2020-01-03": "were skipped",
		"show --engine broken --day 2020-01-04": "try --day 2020-01-03",
	} {
		_, hint = enginestats(t, 0, strings.Fields(args)...)
		contains(t, hint, want)
	}
}

func TestServeHasTheDashboardAndMetricsOnLoopback(t *testing.T) {
	database(t, seed.Sample(time.Now().UTC(), 20)...)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	messages, stderr := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		exit <- run(ctx, []string{"serve", "--addr", "0", "--label", "staging", "--allow-host", "https://Stats.test/"}, io.Discard, stderr)
	}()
	line, _ := bufio.NewReader(messages).ReadString('\n')
	base := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(line)
	if base == "" {
		t.Fatalf("serve says %q", line)
	}
	for path, want := range map[string]string{"/": ">staging<", "/metrics": `engine="news",state="degraded"} 1`, "/other": "404"} {
		response, err := http.Get(base + path)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		contains(t, string(body), want)
	}
	for host, want := range map[string]int{
		"localhost:1": 200, "[::1]": 200, "stats.test.:443": 200, "evil.test": 403, "localhost.evil.test": 403, "192.0.2.1": 403,
	} {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, base+"/metrics", nil)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("Host %s gets %d, want %d", host, response.StatusCode, want)
		}
	}
	stop()
	if code := <-exit; code != 0 {
		t.Errorf("serve exits with %d", code)
	}
}
