package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	warmUp       = 168 // hours that are not scored
	slack        = 1   // hours by which an alarm may miss a label
	longHours    = 6
	callsPerHour = 100 // the series do not say
)

// A reading is one hour of a real series.
type reading struct {
	start    time.Time
	latency  float64 // taken as milliseconds
	incident bool
}

// A rule says whether the last of the readings so far calls for an alarm.
type rule func(sofar []reading) bool

func readAllSeries(dir string) ([][]reading, error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.csv"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("no CSV files in %s", dir)
	}
	var all [][]reading
	for _, path := range paths {
		readings, err := readSeries(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, readings)
	}
	return all, nil
}

func evaluateSeries(w io.Writer, all [][]reading) {
	fmt.Fprintln(w, "| Rule | Incidents found | Of six hours or more | False alarms | Hours in alarm outside incidents |\n|---|--:|--:|--:|--:|")
	for _, r := range []struct {
		name string
		rule rule
	}{
		{"Mean plus three deviations", threeDeviations},
		{"`quality.Check`", check},
	} {
		var s score
		for _, readings := range all {
			s.add(readings, r.rule)
		}
		fmt.Fprintf(w, "| %s | %d of %d | %d of %d | %d | %d of %d |\n",
			r.name, s.found, s.incidents, s.foundLong, s.long, s.falseAlarms, s.falseHours, s.quietHours)
	}
	fmt.Fprintln(w)
}

func readSeries(path string) ([]reading, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := csv.NewReader(f)
	r.FieldsPerRecord = 3
	rows, err := r.ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) <= 1+warmUp {
		return nil, fmt.Errorf("need a header and more than %d hours", warmUp)
	}
	readings := make([]reading, len(rows)-1)
	for i, row := range rows[1:] {
		if readings[i].start, err = time.Parse(time.RFC3339, row[0]); err != nil {
			return nil, err
		}
		if readings[i].latency, err = strconv.ParseFloat(row[1], 64); err != nil {
			return nil, err
		}
		readings[i].incident = row[2] == "1"
	}
	return readings, nil
}

func threeDeviations(sofar []reading) bool {
	last := len(sofar) - 1
	var sum, squares float64
	for _, r := range sofar[last-warmUp : last] {
		sum += r.latency
		squares += r.latency * r.latency
	}
	mean := sum / warmUp
	return sofar[last].latency > mean+3*math.Sqrt((squares-sum*mean)/(warmUp-1))
}

func check(sofar []reading) bool {
	return quality.Check(asStats(sofar))[0].State == quality.Degraded
}

// asStats returns what Valkey would hold at the end of the last reading.
func asStats(readings []reading) (days []stats.Day, now time.Time) {
	for _, r := range readings {
		if start := r.start.Truncate(24 * time.Hour); len(days) == 0 || !days[len(days)-1].Start.Equal(start) {
			days = append(days, stats.Day{Start: start, Detail: &stats.Detail{}})
		}
		hour := stats.Hour{Start: r.start}
		hour.ByStatus[engine.StatusOK] = callsPerHour
		hour.LatencyMicros = int64(r.latency * 1000 * callsPerHour)

		d := &days[len(days)-1]
		d.Queries += callsPerHour
		d.TotalLatencyMS += hour.LatencyMicros / 1000
		d.Detail.ByStatus[engine.StatusOK] += callsPerHour
		d.Detail.LatencyMicros += hour.LatencyMicros
		d.Detail.Hours = append(d.Detail.Hours, hour)
	}
	return days, readings[len(readings)-1].start.Add(time.Hour)
}

// A score counts runs of consecutive hours. An incident is found if an alarm
// overlaps or touches it, and an alarm is false if it meets no incident.
type score struct {
	incidents, found, falseAlarms int
	long, foundLong               int // incidents of longHours or more
	quietHours, falseHours        int // long alarms flatter a count of runs; these show them
}

func (s *score) add(readings []reading, alarm rule) {
	var alarms, incidents []bool
	for i := warmUp; i < len(readings); i++ {
		raised := alarm(readings[:i+1])
		alarms, incidents = append(alarms, raised), append(incidents, readings[i].incident)
		if !readings[i].incident {
			s.quietHours++
			if raised {
				s.falseHours++
			}
		}
	}
	met, unmet := runs(incidents, alarms, 1)
	s.found += met
	s.incidents += met + unmet
	met, unmet = runs(incidents, alarms, longHours)
	s.foundLong += met
	s.long += met + unmet
	_, unmet = runs(alarms, incidents, 1)
	s.falseAlarms += unmet
}

// runs counts the runs of true in a, of the least length or more, that do and do
// not overlap one in b.
func runs(a, b []bool, least int) (met, unmet int) {
	for i := 0; i < len(a); i++ {
		start := i
		for i < len(a) && a[i] {
			i++
		}
		if i-start < least {
			continue
		}
		if slices.Contains(b[max(start-slack, 0):min(i+slack, len(b))], true) {
			met++
		} else {
			unmet++
		}
	}
	return met, unmet
}
