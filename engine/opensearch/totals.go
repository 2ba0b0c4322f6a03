package opensearch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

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

type object = map[string]json.RawMessage

// withObjectTotals rewrites the total of an answer, and those of its inner hits,
// which have an answer's shape.
func withObjectTotals(answer json.RawMessage) json.RawMessage {
	return editField(answer, "hits", func(hits json.RawMessage) json.RawMessage {
		return editField(editField(hits, "total", objectTotal), "hits", func(list json.RawMessage) json.RawMessage {
			return edit(list, func(list []json.RawMessage) {
				for i := range list {
					list[i] = editField(list[i], "inner_hits", withInnerTotals)
				}
			})
		})
	})
}

func withInnerTotals(innerHits json.RawMessage) json.RawMessage {
	return edit(innerHits, func(byName object) {
		for name, answer := range byName {
			byName[name] = withObjectTotals(answer)
		}
	})
}

func objectTotal(total json.RawMessage) json.RawMessage {
	var n int64
	switch {
	case json.Unmarshal(total, &n) != nil:
		return total
	case n < 0: // hits were not counted
		return json.RawMessage("null")
	}
	return fmt.Appendf(nil, `{"value":%d,"relation":"eq"}`, n)
}

func editField(value json.RawMessage, name string, change func(json.RawMessage) json.RawMessage) json.RawMessage {
	return edit(value, func(fields object) {
		if field, ok := fields[name]; ok {
			fields[name] = change(field)
		}
	})
}

// edit decodes value, changes it and encodes it again. It leaves a value of
// another shape for the client to report.
func edit[T object | []json.RawMessage](value json.RawMessage, change func(T)) json.RawMessage {
	var decoded T
	if json.Unmarshal(value, &decoded) != nil {
		return value
	}
	change(decoded)
	var edited bytes.Buffer
	encoder := json.NewEncoder(&edited)
	encoder.SetEscapeHTML(false) // so that each _source keeps its bytes
	_ = encoder.Encode(decoded)  // all of it has just been decoded
	return edited.Bytes()
}
