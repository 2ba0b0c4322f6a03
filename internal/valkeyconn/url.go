package valkeyconn

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

var schemes = []string{"valkey", "valkeys", "redis", "rediss", "unix"}

const encodeHint = "; in a password, write @ / ? # % & ; and spaces as %40 %2F %3F %23 %25 %26 %3B and %20"

// ParseURL reads a Valkey URL or a bare host:port. Its errors quote no part of
// the input: in a malformed URL, any part may be the password.
func ParseURL(raw string) (valkey.ClientOption, error) {
	opt, problem := parseURL(strings.TrimSpace(raw))
	if problem != nil {
		return valkey.ClientOption{}, fmt.Errorf("invalid Valkey URL: %w", problem)
	}
	opt.DisableCache = true
	opt.DisableRetry = true     // callers decide when to try again
	opt.AlwaysPipelining = true // without it, a canceled context is ignored until the reply
	opt.PipelineMultiplex = -1  // one small connection for each node is plenty
	opt.RingScaleEachConn = 8
	opt.ReadBufferEachConn, opt.WriteBufferEachConn = 64<<10, 64<<10
	opt.ClusterOption.MaxMovedRedirections = 16
	opt.Sentinel.TopologyRefreshInterval = 5 * time.Second // or one missed event pins the old primary
	return opt, nil
}

func parseURL(raw string) (opt valkey.ClientOption, problem error) {
	if raw == "" {
		return opt, errors.New("it is empty")
	}
	if !strings.Contains(raw, "://") && !strings.HasPrefix(raw, "unix:/") {
		raw = "valkey://" + raw
	}
	u, err := url.Parse(raw)
	switch {
	// An unescaped character ended the password early, and the rest of it became the host.
	case err != nil, strings.Contains(raw, "#"), u.Scheme != "unix" && strings.Contains(u.Path+u.RawQuery, "@"), u.Query().Has("password"):
		return opt, errors.New("want valkey://[USER:PASSWORD@]HOST[:PORT][/DB]" + encodeHint)
	case !slices.Contains(schemes, u.Scheme):
		return opt, errors.New("the scheme must be one of " + strings.Join(schemes, ", "))
	case u.Scheme == "unix" && (u.Path == "" || u.Host != ""), strings.HasPrefix(raw, "valkey:///") && len(u.Path) > len("/15"):
		return opt, errors.New("for a socket, want unix:///PATH, with three slashes")
	}
	if opt, err = valkey.ParseURL(raw); err != nil || opt.SelectDB < 0 {
		return opt, errors.New("the database must be a number, a timeout must be like 2s, and skip_verify must be true or false" + encodeHint)
	}
	if u.Scheme != "unix" && slices.ContainsFunc(opt.InitAddress, badAddress) {
		return opt, errors.New("want HOST:PORT with a port from 1 to 65535; add further nodes as ?addr=HOST:PORT")
	}
	query, err := url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B")) // a + in a password is no space
	if err != nil {
		return opt, errors.New("separate parameters with &" + encodeHint)
	}
	opt.Sentinel.Username, opt.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	opt.Sentinel.TLSConfig = opt.TLSConfig
	return opt, nil
}

func badAddress(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	n, err := strconv.ParseUint(port, 10, 16)
	return err != nil || n == 0 || strings.Contains(host, ",")
}
