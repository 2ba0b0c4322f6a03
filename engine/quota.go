package engine

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
)

const maxErrorBody = 4 << 10

// spentQuotaPhrases has, by status code, how providers word a spent quota. Each is
// anchored at the start of one field, because an error may echo the user's query,
// and some providers say "quota exceeded" of a minute's limit.
var spentQuotaPhrases = map[int]struct {
	field  string
	phrase *regexp.Regexp
}{
	http.StatusBadRequest:      {"message", regexp.MustCompile(`(?i)^not enough credits\.?$`)},                    // Serper
	http.StatusUnauthorized:    {},                                                                                // Perplexity, by error.type
	http.StatusForbidden:       {"message", regexp.MustCompile(`(?i)^operations quota exceeded([.,]|$)`)},         // Algolia
	http.StatusTooManyRequests: {"error", regexp.MustCompile(`(?i)^(\w+ ){1,2}(has|have) run out of searches\b`)}, // SerpApi
}

// namesSpentQuota reports whether the body of an error says that a quota is spent.
func namesSpentQuota(resp *http.Response) bool {
	wording, known := spentQuotaPhrases[resp.StatusCode]
	contentType := strings.ToLower(resp.Header.Get("Content-Type"))
	if !known || resp.Body == nil || resp.ContentLength <= 0 || resp.ContentLength > maxErrorBody ||
		contentType != "" && !strings.Contains(contentType, "json") {
		return false
	}
	// A field that is missing, or of another type, decodes as empty and matches nothing.
	var fields map[string]json.RawMessage
	var nested struct{ Type string }
	var text string
	_ = json.Unmarshal(peek(resp), &fields)
	_ = json.Unmarshal(fields["error"], &nested)
	_ = json.Unmarshal(fields[wording.field], &text)
	return nested.Type == "insufficient_quota" || wording.phrase != nil && wording.phrase.MatchString(text)
}

// peek returns the start of the body, and leaves the whole of it to be read again.
func peek(resp *http.Response) []byte {
	start, err := io.ReadAll(io.LimitReader(resp.Body, resp.ContentLength))
	var rest io.Reader = resp.Body
	if err != nil {
		rest = failedReader{err}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), rest), resp.Body}
	return start
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
