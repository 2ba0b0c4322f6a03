package main

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const refreshInterval = 5 * time.Second

// A calibrator keeps the engines' weights up to date in the background, so that
// no search waits for Valkey.
type calibrator struct {
	reader  *stats.Reader
	current atomic.Pointer[map[string]float64]
	states  map[string]quality.State // as last logged
}

func newCalibrator(reader *stats.Reader) *calibrator {
	c := &calibrator{reader: reader, states: map[string]quality.State{}}
	c.publish(nil)
	return c
}

// weights returns every engine's weight, in a map that must not be changed.
func (c *calibrator) weights() map[string]float64 { return *c.current.Load() }

func (c *calibrator) publish(calibrations []quality.Calibration) {
	weights := map[string]float64{}
	for _, name := range engineNames {
		weights[name] = 1 // until it has stats
	}
	for _, calibration := range calibrations {
		weights[calibration.Engine] = calibration.Weight
	}
	c.current.Store(&weights)
}

// run refreshes the weights until ctx ends. While Valkey is away they stay as
// they were.
func (c *calibrator) run(ctx context.Context) {
	var failing bool
	for {
		err := c.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("keeping the last ranking weights", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(refreshInterval):
		}
	}
}

func (c *calibrator) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, refreshInterval)
	defer cancel()
	read, err := c.reader.Read(ctx, stats.Query{Engines: engineNames, Days: quality.HistoryDays, HourDays: quality.HourDays})
	if err != nil {
		return err
	}
	now := time.Now()
	c.publish(quality.Calibrate(read.Days, now))
	for _, report := range quality.Check(read.Days, now) {
		c.logChange(report)
	}
	return nil
}

func (c *calibrator) logChange(r quality.Report) {
	was := c.states[r.Engine]
	c.states[r.Engine] = r.State
	switch {
	case r.State == quality.Degraded && was != quality.Degraded:
		for _, finding := range r.Findings {
			slog.Warn("engine " + r.Engine + " is degraded: " + finding.Text)
		}
	case r.State == quality.Healthy && was == quality.Degraded:
		slog.Info("engine " + r.Engine + " has recovered")
	}
}
