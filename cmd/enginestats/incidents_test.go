package main

import (
	"strconv"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/simulate"
	"github.com/otelsearch/otelsearch/quality"
)

func TestIncidentsOfThePeriodAddUpToTheStoredCounts(t *testing.T) {
	now := june10.Add(12 * time.Hour)
	outage := func(ago, lasts time.Duration) simulate.Fault {
		return simulate.Fault{From: now.Add(-ago), Until: now.Add(lasts - ago), Change: func(p *simulate.Profile) { p.Errors, p.Reason = 1, engine.ReasonAuth }}
	}
	usual := simulate.Profile{CallsPerHour: 6000, Results: 10}
	days := simulate.NewFleet(1, simulate.Engine{Name: "fine", Profile: usual}, simulate.Engine{Name: "=web", Profile: usual, Faults: []simulate.Fault{
		outage(50*time.Hour, 2*time.Hour), outage(50*time.Minute, 3*time.Minute), outage(30*time.Minute, time.Minute), outage(5*time.Minute, time.Hour),
	}}).Days(now, 10)
	database(t, days...)
	incidents := func(args ...string) (string, string) {
		return enginestats(t, 0, append([]string{"incidents", "--day", now.Add(-time.Second).Format(time.RFC3339)}, args...)...)
	}

	out, _ := incidents("--format", "json")
	all := decode[quality.Incident](t, out)
	var unlisted int64
	for _, d := range days {
		unlisted += d.Errors
	}
	for _, i := range all {
		unlisted -= i.Lost
	}
	if len(all) != 4 || unlisted != 0 {
		t.Fatalf("%d failures are in no incident of %s", unlisted, out)
	}
	out, _ = incidents("--days", "1")
	contains(t, out, `^ENGINE +START +END +LOST .*\n=web +2026-06-10 11:10 UTC +2026-06-10 11:13 UTC +\d+ +\d+ +auth .*\n.*\n=web .* 11:55 UTC +open .*\n$`)
	out, _ = incidents("--format", "csv")
	if last := readCSV(t, out)[4]; last[0] != "'=web" || last[2] != "" || last[3] != strconv.FormatInt(all[3].Lost, 10) {
		t.Errorf("the last row is %q", last)
	}
	for name, want := range map[string]string{"fine": "no incident since 2026-06-04", "fien": `no stats for "fien"; this database has`} {
		out, hint := incidents("--engine", name, "--format", "json")
		contains(t, out+hint, `^\[\s*\]\nenginestats: `+want)
	}
	_, hint := enginestats(t, 2, "incidents", "--days", "43")
	contains(t, hint, "from 1 to 42")
}
