// Package logtest collects what the code under test logs.
package logtest

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
)

// A Log is a buffer that can be read while other goroutines write to it. Its
// zero value is ready to use.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count returns how often a phrase has been written.
func (l *Log) Count(phrase string) int { return strings.Count(l.String(), phrase) }

// Logger returns a logger that writes text to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Handle writes err on a line, which makes l an OpenTelemetry error handler.
func (l *Log) Handle(err error) { fmt.Fprintln(l, err) }
