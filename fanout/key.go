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
	case strings.HasPrefix(r.URL, "https://") || hasPrefixFold(r.URL, "https://"): // the first test is the cheaper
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
	b, url = appendHost(b, url, defaultPort)
	url, fragment := cut(url, '#')
	path, query := cut(url, '?')
	b = appendUnescaped(b, strings.TrimSuffix(path, "/"))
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

// appendHost appends all that comes before the path, and returns the rest of url.
func appendHost(b []byte, url, defaultPort string) (_ []byte, rest string) {
	end := unusualInHost.index(url)
	host := url[:end]
	if end < len(url) && url[end] != '/' { // more than a name in lower case
		end = endsHost.index(url)
		at := strings.LastIndexByte(url[:end], '@')
		b, host = append(b, url[:at+1]...), string(appendLower(nil, strings.TrimSuffix(url[at+1:end], defaultPort)))
	}
	if domain, ok := strings.CutPrefix(host, "www."); ok && strings.LastIndexByte(domain, '.') >= 0 { // but not www.com
		host = domain
	}
	return append(b, host...), url[end:]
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
// puts the others in lower case.
func appendUnescaped(b []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, '%')
		if i < 0 {
			return append(b, s...)
		}
		b, s = append(b, s[:i]...), s[i:]
		var c [1]byte
		switch n, _ := hex.Decode(c[:], []byte(s[1:min(3, len(s))])); {
		case n == 0: // a percent sign that stands for itself
			b, s = append(b, "%25"...), s[1:]
		case reserved[c[0]]:
			b, s = appendLower(b, s[:3]), s[3:]
		default:
			b, s = append(b, c[0]), s[3:]
		}
	}
}

// appendLower folds ASCII alone. Folding the rest can join different hosts.
func appendLower(b []byte, s string) []byte {
	for _, c := range []byte(s) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		b = append(b, c)
	}
	return b
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func cut(s string, separator byte) (before, after string) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

// A byteSet is searched like strings.IndexAny, which builds one on every call.
type byteSet [256]bool

var (
	endsHost      = setOf("/?#")
	unusualInHost = setOf("/?#:@ABCDEFGHIJKLMNOPQRSTUVWXYZ")

	// These may mean something else when they are not escaped: the reserved
	// characters of RFC 3986, the escape itself, and the backslash.
	reserved = setOf(`:/?#[]@!$&'()*+,;=%\`)
)

func setOf(members string) (set byteSet) {
	for _, c := range []byte(members) {
		set[c] = true
	}
	return set
}

// index returns where the first member is in s, or len(s).
func (set *byteSet) index(s string) int {
	for i := range len(s) {
		if set[s[i]] {
			return i
		}
	}
	return len(s)
}
