// Package stats reads engines' daily stats from Valkey.
//
// A [Reader] works with a standalone server, Sentinel or a cluster. It reads
// what package exporter and the Collector write. It also reads the stats of
// SlopSearX, a Python metasearch server whose daily hash has only the six fields of
// [Totals]; for those, [Day.Detail] is nil.
package stats
