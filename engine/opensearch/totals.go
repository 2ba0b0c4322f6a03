package opensearch

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"

	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
)

// readingIntTotals returns a client that also decodes the answer to a search
// with rest_total_hits_as_int. The official one sends that parameter, but takes
// only an object for a total.
func readingIntTotals(client *opensearchapi.Client) *opensearchapi.Client {
	patched := *client
	patched.Client = &opensearch.Client{Transport: intTotals{client.Client}}
	return &patched
}

type intTotals struct{ client *opensearch.Client }

func (t intTotals) Perform(req *http.Request) (*http.Response, error) {
	resp, err := t.client.Perform(req) //nolint:staticcheck // the client itself still searches through it
	if err != nil || resp.StatusCode != http.StatusOK || resp.Body == nil {
		return resp, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	resp.Body = io.NopCloser(bytes.NewReader(withObjectTotals(body)))
	return resp, err
}

// totalPath matches the path to the total of an answer, and to those of its inner hits,
// which have an answer's shape. A document may have fields of the same names.
var totalPath = regexp.MustCompile(`^(/hits/hits/inner_hits/[^/]*)*/hits/total$`)

// withObjectTotals rewrites the totals, and keeps every other byte.
func withObjectTotals(answer []byte) (edited []byte) {
	if !json.Valid(answer) {
		return answer // for the client to report
	}
	decoder, copied := json.NewDecoder(bytes.NewReader(answer)), 0
	decoder.UseNumber()
	walk(decoder, "", func(path string, n json.Number) {
		if !totalPath.MatchString(path) {
			return
		}
		total, end := `{"value":`+n+`,"relation":"eq"}`, int(decoder.InputOffset())
		if n[0] == '-' { // Hits were not counted.
			total = "null"
		}
		edited = append(edited, answer[copied:end-len(n)]...)
		edited, copied = append(edited, total...), end
	})
	return append(edited, answer[copied:]...)
}

// walk visits each number in the next value, which must be valid. Arrays add nothing to a path.
func walk(decoder *json.Decoder, path string, visit func(path string, n json.Number)) {
	switch token, _ := decoder.Token(); token := token.(type) {
	case json.Number:
		visit(path, token)
	case json.Delim:
		for decoder.More() {
			inner := path
			if token == '{' {
				name, _ := decoder.Token()
				inner += "/" + url.PathEscape(name.(string))
			}
			walk(decoder, inner, visit)
		}
		_, _ = decoder.Token() // the closing bracket
	}
}
