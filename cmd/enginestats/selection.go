package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelsearch/otelsearch/stats"
)

// A selection is the flags --engine and --days.
type selection struct {
	engines []string
	days    string
}

func (s *selection) addFlags(cmd *cobra.Command, defaultDays string) {
	cmd.Flags().StringArrayVar(&s.engines, "engine", nil, "show only the engine with this `name`; may be repeated")
	cmd.Flags().StringVar(&s.days, "days", defaultDays, "show `N` days, ending with --day")
}

func (s *selection) query(mostDays int) (stats.Query, error) {
	days, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(s.days), "d"))
	if err != nil || days < 1 || days > mostDays {
		return stats.Query{}, fmt.Errorf("--days %q is not a number from 1 to %d", s.days, mostDays)
	}
	if slices.Contains(s.engines, "") {
		return stats.Query{}, errors.New("--engine's name is empty")
	}
	return stats.Query{Engines: s.engines, Days: days}, nil
}

// noArguments is cobra.NoArgs for a command with a selection.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; use --engine NAME, --days N or --valkey URL", cmd.Name())
	}
	return nil
}
