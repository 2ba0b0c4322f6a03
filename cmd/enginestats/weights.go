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
			"A weight is reliability (few failed or off-topic calls) times health (no finding)\n" +
			"times trust (learned from the hits that users chose).",
		Args: cobra.NoArgs,
		RunE: a.action(a.weights),
	}
}

func (a *app) weights(ctx context.Context) error {
	assessment, _, err := a.assess(ctx)
	if err != nil {
		return err
	}
	if a.format == formatJSON {
		return writeJSON(a.stdout, assessment.Calibrations, func(c quality.Calibration) ([]byte, error) {
			c.Engine = jsonName(c.Engine)
			return json.Marshal(c)
		})
	}
	number := decimal
	if a.format == formatTable {
		number = quality.Score.Format
		defer a.say("weight = reliability × health × trust; these come from the engines' health and users' choices, not from relevance judgments")
	}
	var rows [][]string
	for _, c := range assessment.Calibrations {
		rows = append(rows, []string{c.Engine, string(c.State), number(c.Weight), number(c.ScoreScale), number(c.Reliability), number(c.Health), number(c.Trust)})
	}
	return a.writeRows("engine,state,weight,score_scale,reliability,health,trust", rows)
}
