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

// The columns. docs/storage.md says what each counts.
const (
	// Calls by how they ended. An engine.Status is the number of its column.
	OK          Column = 0
	RateLimited Column = 1
	Blocked     Column = 2
	Error       Column = 3
	Timeout     Column = 4
	Canceled    Column = 5
	Shed        Column = 6
	NumStatuses Column = 7

	Results       Column = 7
	Empty         Column = 8
	Partial       Column = 9
	OffTopic      Column = 10
	Micros        Column = 11
	Millis        Column = 12
	ScorePositive Column = 13
	ScoreNegative Column = 14
	NumCounts     Column = 15 // the columns that the required counters fill

	Credits Column = 15

	// Calls that were lost for one tenant's key, and say nothing of the engine.
	TenantAuth        Column = 16
	TenantQuota       Column = 17
	TenantRateLimited Column = 18
	TenantBlocked     Column = 19
	TenantBadRequest  Column = 20
	TenantRefused     Column = 21

	// Calls with a query that an earlier engine of a chain could not answer.
	BackupCalls    Column = 22
	BackupOK       Column = 23
	BackupEmpty    Column = 24
	BackupOffTopic Column = 25

	// What a chain made of the engine: it used the answer, or why it did not.
	ChainAnswered   Column = 26
	ChainRefused    Column = 27
	ChainFailed     Column = 28
	ChainUnaccepted Column = 29
	ChainLate       Column = 30

	Paused Column = 31 // calls refused because an operator had suspended the engine

	firstBucket Column = 32 // NumBuckets for each status
	LastBucket  Column = 199

	firstReason  Column = 200 // to 223, by engine.Reason; 200 itself, for no reason, stays empty
	firstRefusal Column = 224 // to 235, by engine.Cause
	Shown        Column = 236 // wins plus losses, when a chosen hit is compared with those near it
	Chosen       Column = 237 // wins, so that Chosen/Shown is a win rate
	Compared     Column = 238 // top places compared with other engines' answers
	Agreed       Column = 239 // those whose result a peer also returned

	numColumns Column = 240
)

// ReasonColumn returns the column of the calls that failed for a reason.
func ReasonColumn(r engine.Reason) Column { return firstReason + Column(r) }

// RefusalColumn returns the column of the calls that were refused for a cause.
func RefusalColumn(c engine.Cause) Column { return firstRefusal + Column(c) }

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

// WithoutBuckets returns the row as an hour or a minute stores it.
func (r *Row) WithoutBuckets() Row {
	short := *r
	clear(short[firstBucket : LastBucket+1])
	return short
}

// Raise lifts each column to at least that of other.
func (r *Row) Raise(other *Row) {
	for c, v := range other {
		r[c] = max(r[c], v)
	}
}

// Add adds each column of other.
func (r *Row) Add(other *Row) {
	for c, v := range other {
		r[c] = Add(r[c], v)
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
	buf := make([]byte, 0, 1024)
	for c, v := range columns {
		if v > 0 {
			buf = append(strconv.AppendInt(buf, int64(c), 10), ':')
			buf = append(strconv.AppendInt(buf, min(v, MaxValue), 10), ' ')
		}
	}
	return strings.TrimSuffix(string(buf), " ")
}

// Unpack reads a packed row into columns. It passes over those that do not
// fit, which a later release may have added. It refuses a value above MaxValue,
// which no writer stores, so that sums of columns cannot overflow.
//
// A reader of a large fleet calls it a million times, so it goes byte by byte, which
// is three times as fast as package strconv.
func Unpack(columns []int64, packed string) error {
	for i := 0; i < len(packed); i++ {
		if packed[i] == ' ' {
			continue
		}
		c, colon := number(packed, i)
		v, end := number(packed, colon+1)
		if colon == i || end == colon+1 || packed[colon] != ':' || end < len(packed) && packed[end] != ' ' || v > MaxValue {
			cell, _, _ := strings.Cut(packed[i:], " ")
			return fmt.Errorf("%.32q is not COLUMN:COUNT with a count of at most 2^53", cell)
		}
		if c < int64(len(columns)) {
			columns[c] = v
		}
		i = end
	}
	return nil
}

// number reads the digits from s[i], and returns where they end. It stops
// early once the value is above MaxValue, so that it cannot overflow.
func number(s string, i int) (v int64, end int) {
	for ; i < len(s) && s[i]-'0' <= 9 && v <= MaxValue; i++ {
		v = 10*v + int64(s[i]-'0')
	}
	return v, i
}

// RowOf reads a row that a writer or the write script packed. The script
// rejects a damaged one, so there is no error to return.
func RowOf(packed string) (row Row) {
	_ = Unpack(row[:], packed)
	return row
}
