package store

import (
	"fmt"
	"strings"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// HashFields are the daily hash's fields, in the order that the script uses.
var HashFields = [...]string{"queries", "results_returned", "errors", "rate_limited", "total_latency_ms", "total_score"}

// hashFormulas says which columns each of HashFields adds up, and which it subtracts.
var hashFormulas = [len(HashFields)]struct{ plus, minus []schema.Column }{
	{plus: []schema.Column{schema.OK, schema.RateLimited, schema.Blocked, schema.Error, schema.Timeout, schema.Canceled, schema.Shed}},
	{plus: []schema.Column{schema.Results}},
	{plus: []schema.Column{schema.Error, schema.Timeout}},
	{plus: []schema.Column{schema.RateLimited}},
	{plus: []schema.Column{schema.Millis}},
	{plus: []schema.Column{schema.ScorePositive}, minus: []schema.Column{schema.ScoreNegative}},
}

// HashOf returns what a row adds to each of HashFields.
func HashOf(row *schema.Row) (values [len(HashFields)]int64) {
	for i, formula := range hashFormulas {
		for _, c := range formula.plus {
			values[i] += row[c]
		}
		for _, c := range formula.minus {
			values[i] -= row[c]
		}
	}
	return values
}

// hashFormulasInLua is HashOf for the script: an expression for each field, in
// which v(column) is a column's value.
func hashFormulasInLua() string {
	var expressions [len(HashFields)]string
	for i, formula := range hashFormulas {
		expressions[i] = "0"
		for _, c := range formula.plus {
			expressions[i] += fmt.Sprintf("+v'%d'", c)
		}
		for _, c := range formula.minus {
			expressions[i] += fmt.Sprintf("-v'%d'", c)
		}
	}
	return strings.Join(expressions[:], ",")
}
