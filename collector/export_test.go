package collector

import "go.opentelemetry.io/collector/exporter"

// WithoutBoundedWait returns an exporter whose requests wait for their result,
// however busy the machine is.
func WithoutBoundedWait(e exporter.Metrics) exporter.Metrics { return e.(boundedWait).Metrics }
