// Package stats reads engines' daily stats from Valkey.
//
// A [Reader] works with a standalone server, Sentinel or a cluster. It reads
// what package exporter and the Collector write, and the six-field hashes of
// SlopSearX's Python tracker, for which [Day.Detail] is nil.
package stats
