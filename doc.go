// Package otelsearch times, classifies and counts calls to search engines
// through the OpenTelemetry API.
//
// [Wrap] decorates anything with a Search method; a [Recorder] serves code that
// times its own calls. Either way, telemetry never blocks, breaks or changes a
// search, and every call is counted exactly once.
//
// The measurements go to any meter provider. Package
// [github.com/otelsearch/otelsearch/exporter] turns them into daily stats in
// Valkey.
package otelsearch
