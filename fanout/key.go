package fanout

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/engine"
)

// Key is the default test of which results are one hit.
//
// Web URLs are the same if they differ only in http or https, the host's case,
// a leading "www.", the default port, a trailing slash, needless escapes, or
// well-known tracking parameters. The path's case, the other parameters and the
// fragment all count, since they can name different pages. Any other URL must
// match exactly. Results without a URL are the same if their titles and
// snippets are, and one with none of the three has an empty key.
//
// The form of a key may change between releases.
func Key(r engine.Result) string { return string(appendKey(nil, &r)) }

// appendKey starts each kind of key with a letter of its own, so that two kinds
// never match.
func appendKey(b []byte, r *engine.Result) []byte {
	switch {
	case hasPrefixFold(r.URL, "https://"):
		return appendWebKey(append(b, 'w'), r.URL[len("https://"):], ":443")
	case hasPrefixFold(r.URL, "http://"):
		return appendWebKey(append(b, 'w'), r.URL[len("http://"):], ":80")
	case r.URL != "":
		return append(append(b, 'u'), r.URL...)
	case r.Title != "" || r.Snippet != "":
		b = strconv.AppendInt(append(b, 't'), int64(len(r.Title)), 10)
		return append(append(append(b, ':'), r.Title...), r.Snippet...)
	}
	return b
}

// appendWebKey takes a URL without its scheme. It does not use net/url, whose
// parser alone costs several times as much as the rest of a merge.
func appendWebKey(b []byte, url, defaultPort string) []byte {
	url, fragment := cut(url, '#')
	url, query := cut(url, '?')
	host, path := cut(url, '/')

	if at := strings.IndexByte(host, '@'); at >= 0 {
		b, host = append(b, host[:at+1]...), host[at+1:]
	}
	host = strings.TrimSuffix(host, defaultPort)
	if hasPrefixFold(host, "www.") && strings.Contains(host[len("www."):], ".") {
		host = host[len("www."):]
	}
	b = append(b, strings.ToLower(host)...)

	if path = strings.TrimSuffix(path, "/"); path != "" {
		b = appendUnescaped(append(b, '/'), path)
	}
	for separator := byte('?'); query != ""; {
		var param string
		if param, query = cut(query, '&'); param != "" && !isTracking(param) {
			b, separator = appendUnescaped(append(b, separator), param), '&'
		}
	}
	if fragment != "" {
		b = appendUnescaped(append(b, '#'), fragment)
	}
	return b
}

// isTracking lists only parameters that never choose a page. Many sites use
// "ref" or "source" for tracking, but others use them to name a branch or a file.
func isTracking(param string) bool {
	switch name, _ := cut(param, '='); name {
	case "gclid", "gclsrc", "dclid", "gbraid", "wbraid", "gad_source", "srsltid", "_ga", "_gl",
		"fbclid", "igshid", "msclkid", "twclid", "ttclid", "yclid", "ysclid",
		"mc_cid", "mc_eid", "mkt_tok", "_hsenc", "_hsmi":
		return true
	default:
		return hasPrefixFold(name, "utm_")
	}
}

// appendUnescaped decodes the escapes that never change a URL's meaning, and
// puts the others in upper case.
func appendUnescaped(b []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, '%')
		if i < 0 || i+3 > len(s) {
			return append(b, s...)
		}
		b, s = append(b, s[:i]...), s[i:]
		var c [1]byte
		switch _, err := hex.Decode(c[:], []byte(s[1:3])); {
		case err != nil:
			b, s = append(b, '%'), s[1:]
		case strings.IndexByte(reserved, c[0]) >= 0:
			b, s = append(b, strings.ToUpper(s[:3])...), s[3:]
		default:
			b, s = append(b, c[0]), s[3:]
		}
	}
}

// reserved are the characters that may mean something else when they are not
// escaped: those of RFC 3986, the escape itself, and the backslash.
const reserved = `:/?#[]@!$&'()*+,;=%\`

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && (s[:len(prefix)] == prefix || strings.EqualFold(s[:len(prefix)], prefix))
}

func cut(s string, separator byte) (before, after string) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}
