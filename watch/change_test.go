package watch

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// play gives a tracker one snapshot every 5 s, and returns what it tells, as
// "STEP KIND". Each character of the script is a snapshot:
//
//	.  healthy        s  slow      D  down since this run of Ds began
//	p  paused         ?  unjudged  r  unjudged, after the incident has ended
//	x  stats stopped  0  no stats  !  Valkey cannot be read
func play(script string) (told []string, changes []Change) {
	t := tracker{wake: func() {}}
	var downSince time.Time
	state := alarms{}
	for i, c := range script {
		now := noon.Add(time.Duration(i) * defaultInterval)
		if i == 0 || script[i-1] != 'D' {
			downSince = now
		}
		s := &Snapshot{Time: now, checked: now}
		r := quality.Report{Engine: "e", State: quality.InsufficientData}
		incident := func(state quality.State, i quality.Incident, f quality.Finding) {
			i.Engine, i.Start, i.Findings = "e", noon, []quality.Finding{f}
			r.State, r.Incidents = state, []quality.Incident{i}
		}
		switch c {
		case '.':
			r.State = quality.Healthy
		case 's':
			incident(quality.Degraded, quality.Incident{Text: "Slow."}, quality.Finding{Signal: quality.Latency, Since: noon})
		case 'D':
			incident(quality.Degraded, quality.Incident{Text: "Down.", Down: true}, quality.Finding{Signal: quality.Unanswered, Since: downSince})
		case 'p':
			incident(quality.Paused, quality.Incident{Operator: true, Down: true}, quality.Finding{})
		case 'r':
			incident(r.State, quality.Incident{Text: "It was down.", End: now}, quality.Finding{})
		case 'x':
			s.Stopped = &quality.Stop{Text: "No stats."}
		case '!':
			s.Time, s.Err = t.first, errors.New("refused")
		}
		s.Reports, s.engines = []quality.Report{r}, map[string]*Engine{"e": {Report: r}}
		if c == '0' {
			s = &Snapshot{Time: now, checked: now}
		}
		t.update(state, s, func(_ string, change Change) {
			told, changes = append(told, fmt.Sprint(i, " ", change.Kind)), append(changes, change)
		})
	}
	return told, changes
}

func TestEachLastingChangeIsToldOnce(t *testing.T) {
	for script, want := range map[string]string{
		"..........":                  "",
		".sssssss........":            "3 degraded, 14 recovered",
		".s.ss.s..":                   "",
		".sss......s......s":          "3 degraded",
		"pppppppppp........":          "",
		".DDDpppppppppp.......":       "3 degraded, 20 recovered",
		"s":                           "0 degraded",
		"!!s":                         "2 degraded",
		".sssssDDDDDDss":              "3 degraded, 8 degraded",
		".sssDDDssDDDssDDD":           "3 degraded, 6 degraded",
		".DDDssDDDss":                 "3 degraded",
		".DDDDDDsssss":                "3 degraded",
		".sss??????????":              "3 degraded",
		".DDDrrrrrrr":                 "3 degraded, 10 recovered",
		".!!!!!!.":                    "",
		".!!!!!!!xxx.......":          "7 stats_stopped, 17 stats_resumed",
		"0000000000":                  "",
		"s0000000sssssss":             "0 degraded, 7 stats_stopped, 14 stats_resumed",
		"x":                           "0 stats_stopped",
		".sssxxxxxxxxxsssssssssss":    "3 degraded, 10 stats_stopped, 19 stats_resumed",
		".sss.....!!.....s":           "3 degraded",
		"s.......sss.......sss......": "0 degraded, 7 recovered, 10 degraded",
	} {
		if told, _ := play(script); strings.Join(told, ", ") != want {
			t.Errorf("%s tells %q, want %q", script, told, want)
		}
	}
}

func TestEngineThatFlapsAllDayIsToldAFewTimes(t *testing.T) {
	twoMinutes := strings.Repeat("s", 24) + strings.Repeat(".", 24)
	told, _ := play(strings.Repeat(twoMinutes, 360) + strings.Repeat(".", 200))
	if len(told) > 8 || !strings.HasSuffix(told[len(told)-1], "recovered") {
		t.Errorf("told %q", told)
	}
}

func TestChangeReadsAsALineAndDecodesFromItsJSON(t *testing.T) {
	_, changes := play("Dsrrrrrrrsss.............!!!!!!!.......")
	var lines []string
	for _, c := range changes {
		lines = append(lines, c.String())
		text, err := json.Marshal(c)
		var decoded Change
		if err := errors.Join(err, json.Unmarshal(text, &decoded)); err != nil || !reflect.DeepEqual(decoded, c) {
			t.Errorf("%s decodes to %+v, %v", text, decoded, err)
		}
	}
	want := []string{
		"e is degraded. Down.", "e has recovered. It was down.",
		"e is degraded. Slow.", "e has recovered. The incident began at 12:00 UTC on Wed 10 Jun.",
		"The stats have stopped. Valkey could not be read since 00:00 UTC: refused",
		"The stats have resumed. Engines are being judged again.",
	}
	if !reflect.DeepEqual(lines, want) {
		t.Errorf("got %q", lines)
	}
}

func TestMessageKeepsNamesAsTextAndFitsAWholeFleet(t *testing.T) {
	tell := func(kind Kind, name, reason string) notice {
		outbox := alarms{}
		outbox.enqueue(name, Change{Kind: kind, Engine: name, Text: "Up <2%.", Incident: &quality.Incident{Reason: reason}})
		return outbox[name].Unsent[0]
	}
	notices := []notice{tell(Degraded, "<!channel> @all `*a*`\n", ""), tell(Degraded, "a", "auth"), tell(Recovered, "a", ""), tell(Recovered, "b", "")}
	want := "`\"&lt;!channel&gt; @\u200ball '*a*'\\n\"` is degraded. Up &lt;2%.\n2 engines have recovered: `a`, `b`."
	if got := message(notices); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for i := range 2000 {
		notices = append(notices, tell(Degraded, fmt.Sprintf("%0128d", i), "network"))
	}
	if got := message(notices); !strings.Contains(got, "\n2000 engines are degraded (reason: network): `0") || len(got) > 16383 {
		t.Errorf("got %d bytes: %.300s", len(got), got)
	}
}

func TestStaleSnapshotRepeatsNoQuotaWarning(t *testing.T) {
	var tr tracker
	told, changes := alarms{}, 0
	for _, period := range []int{1, 2, 1, 2} {
		s := &Snapshot{Time: noon, checked: noon}
		s.Warnings = []quality.Warning{{Account: "plan", Quota: stats.Quota{Resets: noon.AddDate(0, 0, period)}}}
		tr.update(told, s, func(string, Change) { changes++ })
	}
	if changes != 2 {
		t.Errorf("two periods gave %d warnings", changes)
	}
}
