package valkeyconn

import (
	"cmp"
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

// parameters are those that a URL may have. valkey-go ignores any other, even
// one that asks for TLS. client_cache and max_retries are valkey-go's, and have no
// effect here.
var parameters = []string{
	"addr", "client_cache", "client_name", "db", "dial_timeout", "master_set", "max_retries",
	"protocol", "sentinel_password", "sentinel_username", "skip_verify", "ssl", "tls", "write_timeout",
}

// sentinelTimeout is how long a sentinel has to accept a connection, and then to
// greet it, before the next is tried. It is short because there are others.
const sentinelTimeout = 2 * time.Second

const encodeHint = "; in a password, write @ / ? # % & ; and spaces as %40 %2F %3F %23 %25 %26 %3B and %20"

// ParseURL reads a Valkey URL or a bare host:port. Its errors quote nothing but
// a parameter's name: in a malformed URL, any other part may be the password.
func ParseURL(raw string) (valkey.ClientOption, error) {
	opt, problem := parseURL(strings.TrimSpace(raw))
	if problem != nil {
		return valkey.ClientOption{}, fmt.Errorf("invalid Valkey URL: %w", problem)
	}
	opt.DisableCache = true
	opt.DisableRetry = true     // callers decide when to try again
	opt.AlwaysPipelining = true // without it, a canceled context is ignored until the reply
	opt.ConnWriteTimeout = cmp.Or(max(opt.ConnWriteTimeout, 0), 10*time.Second)
	opt.Dialer.KeepAlive = 30 * time.Second // between pings while idle; see socket
	opt.PipelineMultiplex = -1              // one small connection for each node is plenty
	opt.RingScaleEachConn = 8
	opt.ReadBufferEachConn, opt.WriteBufferEachConn = 64<<10, 64<<10
	opt.ClusterOption.MaxMovedRedirections = 16
	opt.Sentinel.TopologyRefreshInterval = 5 * time.Second // or one missed event pins the old primary

	// valkey-go gives sentinels no defaults. KeepAlive also turns on the pings
	// that notice one that has frozen.
	opt.Sentinel.Dialer = net.Dialer{Timeout: cmp.Or(opt.Dialer.Timeout, sentinelTimeout), KeepAlive: valkey.DefaultTCPKeepAlive}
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
	case err != nil, strings.Contains(raw, "#"), u.Scheme != "unix" && strings.Contains(u.Path+u.RawQuery, "@"):
		return opt, errors.New("want valkey://[USER:PASSWORD@]HOST[:PORT][/DB]" + encodeHint)
	case !slices.Contains(schemes, u.Scheme):
		return opt, errors.New("the scheme must be one of " + strings.Join(schemes, ", "))
	case u.Scheme == "unix" && (u.Path == "" || u.Host != ""), strings.HasPrefix(raw, "valkey:///") && len(u.Path) > len("/15"):
		return opt, errors.New("for a socket, want unix:///PATH, with three slashes")
	}
	query, err := parseQuery(u.RawQuery)
	if err != nil {
		return opt, err
	}
	if u.Scheme, err = schemeWithTLS(u.Scheme, query); err != nil {
		return opt, err
	}
	if _, hasPassword := u.User.Password(); u.User != nil && !hasPassword {
		u.User = url.UserPassword("", u.User.Username()) // as valkey-cli reads PASSWORD@HOST
	}
	if opt, err = valkey.ParseURL(u.String()); err != nil || opt.SelectDB < 0 {
		return opt, errors.New("the database must be a number, a timeout must be like 2s, and skip_verify must be true or false" + encodeHint)
	}
	if u.Scheme != "unix" && slices.ContainsFunc(opt.InitAddress, badAddress) {
		return opt, errors.New("want HOST:PORT with a port from 1 to 65535; add further nodes as ?addr=HOST:PORT")
	}
	opt.Sentinel.Username, opt.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	opt.Sentinel.TLSConfig = opt.TLSConfig
	return opt, nil
}

func parseQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(strings.ReplaceAll(raw, "+", "%2B")) // a + in a password is no space
	if err != nil {
		return nil, errors.New("separate parameters with &" + encodeHint)
	}
	afterPassword := false
	for pair := range strings.SplitSeq(raw, "&") {
		switch name, _, hasValue := strings.Cut(pair, "="); {
		case pair == "" || slices.Contains(parameters, name):
			afterPassword = name == "sentinel_password"
		case afterPassword && !hasValue: // it may be the rest of the password
			return nil, errors.New("an unknown parameter follows sentinel_password" + encodeHint)
		case name == "password" || name == "username":
			return nil, fmt.Errorf("unknown parameter %q; want valkey://[USER:PASSWORD@]HOST", name)
		default:
			return nil, fmt.Errorf("unknown parameter %.40q; remove it, or use one of %s", name, strings.Join(parameters, ", "))
		}
	}
	return query, nil
}

// schemeWithTLS returns the scheme that gives what the parameters ask for.
func schemeWithTLS(scheme string, query url.Values) (string, error) {
	on, off := scheme == "valkeys" || scheme == "rediss", false
	for _, value := range slices.Concat(query["ssl"], query["tls"]) {
		wanted, err := strconv.ParseBool(cmp.Or(value, "true"))
		if err != nil {
			return "", errors.New("ssl and tls must be true or false")
		}
		on, off = on || wanted, off || !wanted
	}
	switch {
	case on && off:
		return "", errors.New("it both asks for TLS and turns it off; remove the ssl or tls parameter")
	case on && scheme == "unix":
		return "", errors.New("a Unix socket has no TLS; remove the ssl or tls parameter")
	case on:
		return "valkeys", nil
	case query.Has("skip_verify"):
		return "", errors.New("skip_verify is for TLS; use valkeys://, or remove it")
	default:
		return scheme, nil
	}
}

func badAddress(addr string) bool {
	host, port, _ := net.SplitHostPort(addr)
	n, err := strconv.ParseUint(port, 10, 16)
	return err != nil || n == 0 || strings.Contains(host, ",")
}
