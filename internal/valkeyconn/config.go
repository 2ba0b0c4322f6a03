package valkeyconn

import (
	"os"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// A Config holds what a package's WithURL and WithClient options set.
type Config struct {
	URL    string
	Client valkey.Client // used in place of URL, unless nil
}

// DefaultConfig takes its URL from $VALKEY_URL.
func DefaultConfig() Config { return Config{URL: os.Getenv("VALKEY_URL")} }

// Conn returns a Conn that has not connected yet, or nil if c names no Valkey.
func (c Config) Conn() (*Conn, error) {
	switch shared, isShared := c.Client.(sharedClient); {
	case isShared:
		return &Conn{link: shared.link, shared: true}, nil
	case c.Client != nil:
		return Borrow(c.Client), nil
	case strings.TrimSpace(c.URL) == "":
		return nil, nil
	default:
		return Open(c.URL)
	}
}

// Share returns a handle for this module's WithClient options, and for nothing
// else. The packages that get it all use c's connection, which is still made on
// first use, and none of them closes it.
func (c *Conn) Share() valkey.Client { return sharedClient{link: c.link} }

type sharedClient struct {
	valkey.Client // nil
	link          *link
}
