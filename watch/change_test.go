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
)

// play gives a tracker one snapshot every 5 s, and returns what it tells, as
// "STEP KIND". Each character of the script is a snapshot:
//
//	.  healthy     s  slow          D  down since this run of Ds began
//	?  unjudged    r  unjudged, with a recovery from being down
//	x  stats stopped  0  no stats   !  Valkey cannot be read
func play(script string) (told []string, changes []Change) {
	var t tracker
	var downSince time.Time
	for i, c := range script {
		now := noon.Add(time.Duration(i) * defaultInterval)
		if i == 0 || script[i-1] != 'D' {
			downSince = now
		}
		s := &Snapshot{Time: now, index: map[string]int{"e": 0}}
		r := quality.Report{Engine: "e", State: quality.InsufficientData}
		switch c {
		case '.':
			r.State = quality.Healthy
		case 's':
			r.State, r.Findings = quality.Degraded, []quality.Finding{{Signal: quality.Latency, Since: noon, Text: "Slow."}}
		case 'D':
			r.State, r.Down = quality.Degraded, true
			r.Findings = []quality.Finding{{Signal: quality.Unanswered, Since: downSince, Text: "Down."}}
		case 'r':
			r.Recovered = []quality.Finding{{Signal: quality.Unanswered, Until: now, Text: "It was down."}}
		case 'x':
			s.Stopped = &quality.Stop{Text: "No stats."}
		case '!':
			s.Err = errors.New("refused")
		}
		s.Reports, s.Calibrations = []quality.Report{r}, make([]quality.Calibration, 1)
		if c == '0' {
			s = &Snapshot{Time: now}
		}
		for _, change := range t.update(s, now) {
			told, changes = append(told, fmt.Sprint(i, " ", change.Kind)), append(changes, change)
		}
	}
	return told, changes
}

func TestEachLastingChangeIsToldOnce(t *testing.T) {
	for script, want := range map[string]string{
		"..........":                  "",
		".sssssss........":            "3 degraded, 14 recovered",
		".s.ss.s..":                   "",
		".sss......s......s":          "3 degraded",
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
		"e is degraded. Slow.", "e has recovered. The last finding was: Slow.",
		"The stats have stopped. Valkey could not be read since 00:00 UTC: refused",
		"The stats have resumed. Engines are being judged again.",
	}
	if !reflect.DeepEqual(lines, want) {
		t.Errorf("got %q", lines)
	}
}

func TestPostsKeepNamesAsTextAndFitAWholeFleet(t *testing.T) {
	changes := []Change{{Kind: Degraded, Engine: "<!channel> @all `*a*`\n", Text: "Up <2%."}}
	for i := range 1999 {
		changes = append(changes, Change{Kind: Degraded, Engine: fmt.Sprint("e", i)})
	}
	texts := posts(changes)
	if want := "`\"&lt;!channel&gt; @\u200ball '*a*'\\n\"` is degraded. Up &lt;2%."; texts[0] != want {
		t.Errorf("got %q, want %q", texts[0], want)
	}
	if last := texts[len(texts)-1]; len(texts) != maxPosts || !strings.HasPrefix(last, "1981 more degraded: `e18`, ") || len(last) > 200 {
		t.Errorf("%d posts, the last being %q", len(texts), last)
	}
}
