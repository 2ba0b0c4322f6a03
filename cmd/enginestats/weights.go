package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/quality"
)

func (a *app) weightsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "weights",
		Short: "Print each engine's trust weight and score scale, for merging results",
		Long: "Print each engine's trust weight and score scale, for merging results.\n\n" +
			"They come from the engines' health, not from relevance judgments.",
		Args: cobra.NoArgs,
		RunE: a.action(a.weights),
	}
}

func (a *app) weights(ctx context.Context) error {
	days, err := a.history(ctx)
	if err != nil {
		return err
	}
	all := quality.Calibrate(days, a.now)
	if a.format == formatJSON {
		return writeJSON(a.stdout, all, func(c quality.Calibration) ([]byte, error) {
			c.Engine = jsonName(c.Engine)
			return json.Marshal(c)
		})
	}
	heading, number := []string{"engine", "state", "weight", "score_scale"}, decimal
	if a.format == formatTable {
		heading, number = []string{"ENGINE", "STATE", "WEIGHT", "SCORE SCALE"}, quality.Score.Format
		defer a.say("these come from the engines' health, not from relevance judgments")
	}
	var rows [][]string
	for _, c := range all {
		rows = append(rows, []string{c.Engine, string(c.State), number(c.Weight), number(c.ScoreScale)})
	}
	return a.writeRows(heading, rows)
}
