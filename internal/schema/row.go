package schema

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
)

// A Column numbers one running total. Every column only grows. The numbers are
// stored, so columns may be added but never moved.
type Column int

// NumStatuses is the number of statuses. The first columns count the calls of
// each, in order.
const NumStatuses = Column(engine.StatusShed) + 1

// The columns after the statuses.
const (
	Results Column = NumStatuses + iota
	Empty
	Partial
	OffTopic
	Micros
	Millis
	ScorePositive
	ScoreNegative
	NumCounts // the columns that Counters fill

	firstBucket Column = 32
	numColumns         = firstBucket + NumStatuses*Column(NumBuckets)
)

// MaxValue is the most that a stored column holds: scripts in Valkey count in
// float64, which is exact up to here.
const MaxValue = 1 << 53

// A Row holds a value for every column.
type Row [numColumns]int64

// Calls returns the number of calls of any status.
func (r *Row) Calls() (n int64) {
	for _, calls := range r[:NumStatuses] {
		n += calls
	}
	return n
}

// Raise lifts each column to at least that of other.
func (r *Row) Raise(other *Row) {
	for c, v := range other {
		r[c] = max(r[c], v)
	}
}

// Above returns how far each column is above that of other, or zero.
func (r *Row) Above(other *Row) (diff Row) {
	for c, v := range r {
		diff[c] = max(v-other[c], 0)
	}
	return diff
}

// Add returns total + n for two values that are not negative. It stops at the
// largest int64, so that a total never wraps and shrinks.
func Add(total, n int64) int64 { return total + min(n, math.MaxInt64-total) }

// Pack writes the columns that are not zero as "0:74 7:435".
func Pack(columns []int64) string {
	buf := make([]byte, 0, 512)
	for c, v := range columns {
		if v > 0 {
			buf = AppendCell(buf, Column(c), min(v, MaxValue))
		}
	}
	return string(buf)
}

// AppendCell adds one column to a packed row.
func AppendCell(packed []byte, c Column, v int64) []byte {
	if len(packed) > 0 {
		packed = append(packed, ' ')
	}
	packed = append(strconv.AppendInt(packed, int64(c), 10), ':')
	return strconv.AppendInt(packed, v, 10)
}

// Unpack reads a packed row into columns. It passes over those that do not
// fit, which a later release may have added.
func Unpack(columns []int64, packed string) error {
	for cell := range strings.FieldsSeq(packed) {
		name, value, _ := strings.Cut(cell, ":")
		c, errColumn := strconv.Atoi(name)
		v, errValue := strconv.ParseInt(value, 10, 64)
		if errColumn != nil || errValue != nil || c < 0 || v < 0 {
			return fmt.Errorf("%.32q is not COLUMN:COUNT", cell)
		}
		if c < len(columns) {
			columns[c] = v
		}
	}
	return nil
}

// RowOf reads a row that a writer or the write script packed. The script
// rejects a damaged one, so there is no error to return.
func RowOf(packed string) (row Row) {
	_ = Unpack(row[:], packed)
	return row
}
