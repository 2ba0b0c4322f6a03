package fanout

import (
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"github.com/otelsearch/otelsearch/engine"
)

// Key is the default test of which results are one hit.
//
// Web URLs are the same if they differ only in http or https, the host's case or
// Punycode, a "www" or mobile subdomain, the default port, a trailing slash, escapes
// that change no meaning, well-known tracking and session parameters, or a text
// fragment. The path's case, the other parameters and the rest of the fragment all
// count, since they can name different pages. Any other URL must match exactly.
// Results without a URL are the same if their titles and snippets are, and one
// with none of the three has an empty key.
//
// The form of a key may change between releases.
func Key(r engine.Result) string {
	// Each kind of key starts with a letter of its own, so that two kinds never match.
	switch u := parseWeb(r.URL); {
	case u != nil:
		return webKey(u)
	case r.URL != "":
		return "u" + r.URL
	case r.Title != "" || r.Snippet != "":
		return "t" + strconv.Itoa(len(r.Title)) + ":" + r.Title + r.Snippet
	}
	return ""
}

var (
	defaultPorts = map[string]string{"http": "80", "https": "443"}
	escapes      = regexp.MustCompile(`%[[:xdigit:]]{0,2}`)

	// A key holds its parts unescaped, except for the characters that separate them.
	inSegment = strings.NewReplacer("%", "%25", "/", "%2F", "?", "%3F", "#", "%23")
	inPath    = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23")
)

// parseWeb returns nil unless raw is an http or https URL. Like a browser, it takes
// a percent sign that starts no escape to stand for itself.
func parseWeb(raw string) *url.URL {
	if !hasPrefixFold(raw, "http") {
		return nil
	}
	if strings.Contains(raw, "%") {
		raw = escapes.ReplaceAllStringFunc(raw, func(escape string) string {
			if len(escape) < len("%00") {
				return "%25" + escape[1:]
			}
			return escape
		})
	}
	u, err := url.Parse(raw)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Host == "" {
		return nil
	}
	return u
}

func webKey(u *url.URL) string {
	host, port := u.Host, ""
	if strings.Contains(host, ":") {
		host, port = u.Hostname(), u.Port()
	}
	site := hostKey(host)
	if port != "" && port != defaultPorts[u.Scheme] {
		site += " " + port // a colon could be part of an IPv6 address
	}
	if u.User != nil {
		site = u.User.String() + "@" + site
	}
	fragment, _, _ := strings.Cut(u.Fragment, ":~:") // a text fragment only highlights
	return "w" + site + pathKey(u) + "?" + queryKey(u.RawQuery) + "#" + fragment
}

// hostKey drops the labels that name a site's usual and mobile versions, as in
// www.example.com and en.m.example.com, but never a registered name, as in m.co.uk.
func hostKey(host string) string {
	if !utf8.ValidString(host) {
		return host
	}
	if utf8.RuneCountInString(host) != len(host) {
		if ascii, err := idna.Lookup.ToASCII(host); err == nil {
			host = ascii
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if site, ok := strings.CutPrefix(host, "www."); ok && strings.Contains(site, ".") {
		host = site
	}
	for rest := host; rest != ""; {
		label, site, _ := strings.Cut(rest, ".")
		if label == "m" || label == "mobile" {
			if suffix, _ := publicsuffix.PublicSuffix(site); suffix != site {
				return strings.TrimSuffix(host, rest) + site
			}
		}
		rest = site
	}
	return host
}

func pathKey(u *url.URL) string {
	path := inPath.Replace(u.Path)
	if u.RawPath != "" { // it may hold an escaped slash, which Path does not show
		segments := strings.Split(u.RawPath, "/")
		for i, segment := range segments {
			segment, _ = url.PathUnescape(segment) // Parse has checked the escapes
			segments[i] = inSegment.Replace(segment)
		}
		path = strings.Join(segments, "/")
	}
	if strings.Contains(path, ";") { // which is much quicker than a search from the end
		if at := strings.LastIndexByte(path, ';'); hasPrefixFold(path[at:], ";jsessionid=") {
			path = path[:at]
		}
	}
	return strings.TrimSuffix(path, "/")
}

// queryKey keeps the parameters in order, which [url.Values] would not.
func queryKey(query string) string {
	var key strings.Builder
	for param := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(param, "="); param != "" && !isTracking(name) {
			key.WriteString(reescape(name) + "=" + reescape(value) + "&")
		}
	}
	return key.String()
}

func reescape(s string) string {
	s, _ = url.QueryUnescape(s) // parseWeb has mended the escapes
	return url.QueryEscape(s)
}

// isTracking lists only parameters that never choose a page. Many sites use "ref",
// "source" or "sid" for tracking, but others use them to name a branch or a story.
func isTracking(name string) bool {
	switch name = strings.ToLower(name); name {
	case "gclid", "gclsrc", "dclid", "gbraid", "wbraid", "gad_source", "gad_campaignid", "srsltid", "_ga", "_gl",
		"fbclid", "igshid", "igsh", "mibextid", "msclkid", "msockid", "twclid", "ttclid", "yclid", "ysclid", "li_fat_id",
		"mc_cid", "mc_eid", "mkt_tok", "_hsenc", "_hsmi", "__hstc", "__hssc", "__hsfp",
		"phpsessid", "jsessionid", "cfid", "cftoken":
		return true
	}
	return strings.HasPrefix(name, "utm_") || strings.HasPrefix(name, "aspsessionid")
}
