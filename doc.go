// Package otelsearch times, judges and counts calls to search engines
// through the OpenTelemetry API.
//
// [Wrap] decorates anything with a Search method; a [Recorder] serves code that
// times its own calls. Either way, telemetry never blocks, breaks or changes a
// search, and every call is counted exactly once.
//
// Wrap reaches one verdict on each call: its status, the reason for a failure,
// and any wait that the engine asked for. [NewTransport] and [WithJudge] help it
// with adapters whose errors do not show these, and [WithGate] acts on them.
//
// The measurements go to any meter provider. Package
// [github.com/otelsearch/otelsearch/exporter] turns them into daily stats in
// Valkey, and [github.com/otelsearch/otelsearch/kit] sets up every part at once.
package otelsearch
