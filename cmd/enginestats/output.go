package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/otelsearch/otelsearch/internal/printable"
)

type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatCSV   format = "csv"
)

func parseFormat(text string) (format, error) {
	switch f := format(strings.ToLower(strings.TrimSpace(text))); f {
	case formatTable, formatJSON, formatCSV:
		return f, nil
	case "text":
		return formatTable, nil
	default:
		return "", fmt.Errorf("--format %q is unknown; want table, json or csv", text)
	}
}

// namingColumns are those whose cells can hold a stored name, and so any bytes.
var namingColumns = []string{"engine", "account", "text", "findings"}

// writeRows writes rows as CSV or as a table, under a heading of names between
// commas. A table has its heading in capitals, and "-" for an empty cell.
func (a *app) writeRows(heading string, rows [][]string) error {
	for i, name := range strings.Split(heading, ",") {
		naming := slices.Contains(namingColumns, name)
		for _, row := range rows {
			if naming {
				row[i] = printable.Text(row[i])
			}
			if a.format == formatTable {
				row[i] = cmp.Or(row[i], "-")
			} else if naming {
				row[i] = formula.ReplaceAllString(row[i], "$1'$2")
			}
		}
	}
	switch {
	case a.format == formatCSV:
		return csv.NewWriter(a.stdout).WriteAll(slices.Insert(rows, 0, strings.Split(heading, ",")))
	case len(rows) > 0:
		return writeTable(a.stdout, slices.Insert(rows, 0, strings.Split(strings.ToUpper(strings.ReplaceAll(heading, "_", " ")), ",")))
	}
	return nil
}

// writeTable aligns columns by their width on a terminal. text/tabwriter counts
// runes, which is wrong for names in CJK, emoji or combining marks.
func writeTable(w io.Writer, rows [][]string) error {
	width := func(row []string, i int) int {
		if i == 0 {
			return uniseg.StringWidth(row[i])
		}
		return utf8.RuneCountInString(row[i]) // our own text, and much quicker
	}
	widths := make([]int, len(rows[0])-1) // the last column is not padded
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], width(row, i))
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range rows {
		for i := range widths {
			fmt.Fprint(out, row[i], strings.Repeat(" ", widths[i]-width(row, i)+2))
		}
		fmt.Fprintln(out, row[len(widths)])
	}
	return out.Flush()
}

// formula matches where a spreadsheet would start a formula: at the start of a cell,
// which in many locales is also after a semicolon.
var formula = regexp.MustCompile(`(^|;)([\pZ"]*[-=+@－＝＋＠])`)

// writeJSON writes an array with one item on each line.
func writeJSON[T any](w io.Writer, items []T, marshal func(T) ([]byte, error)) error {
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprint(out, "[")
	for i, item := range items {
		line, err := marshal(item)
		if err != nil {
			return err
		}
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		fmt.Fprintf(out, "\n%s", escapeInvisible(line))
	}
	fmt.Fprint(out, "\n]\n")
	return out.Flush()
}

// escapeInvisible escapes the control characters that encoding/json lets through and terminals obey.
func escapeInvisible(line []byte) []byte {
	escaped := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if r <= '~' || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// jsonName returns an engine's name as it is, unless JSON cannot hold it.
func jsonName(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return printable.Text(name)
}

// formatTime leaves the zero time empty.
func formatTime(t time.Time, layout string) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(layout)
}

func integer(n int64) string   { return strconv.FormatInt(n, 10) }
func decimal(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
