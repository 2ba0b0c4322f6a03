package fanout_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
)

// Each line is one page, and no two lines are the same page.
var pages = [][]string{
	{"https://example.com", "http://example.com/", "HTTPS://WWW.Example.COM:443/", "http://example.com:80?", "https://example.com/#", "https://example.com?utm_source=a"},
	{"https://example.com/a", "http://www.example.com/a/", "https://example.com/%61", "https://m.example.com/a#:~:text=b", "https://example.com/a/?UTM_medium=b&fbclid=c&gclid"},
	{"https://example.com/a?id=1", "https://example.com/a/?utm_source=x&id=1&msclkid=y", "https://example.com/a?id=1&"},
	{"https://example.com/a?id=1&p=2", "https://example.com/a?id=1&utm_term=t&p=2"},
	{"https://example.com/é", "https://example.com/%C3%A9", "https://example.com/%c3%a9"},
	{"https://example.com/a%2Fb", "https://example.com/a%2fb"},
	{"https://example.com/a#Cut", "https://example.com/a/?utm_id=1#Cut"},
	{"https://example.com/100%", "https://example.com/100%/"},
	{"https://example.com/A"},
	{"https://example.com/a//"},
	{"https://example.com/a/b"},
	{"https://example.com/a%252Fb", "https://example.com/a%%32Fb"},
	{"https://example.com/a?id=2"},
	{"https://example.com/a?ID=1"},
	{"https://example.com/a?id=1/"},
	{"https://example.com/a?id=1%26p=2"},
	{"https://example.com/a?ref=main"},
	{"https://example.com/a?utmost=1"},
	{"https://example.com/a?q=utm_source"},
	{"https://example.com/a#Split"},
	{"https://example.com/#/route?utm_source=a"},
	{"https://example.com:8080/a"},
	{"https://example.com:80/a"},
	{"http://example.com:443/a"},
	{"https://Ann@example.com/a"},
	{"https://ann@example.com/a"},
	{"https://www2.example.com/a"},
	{"https://m.co.uk/a", "https://www.m.co.uk/a"},
	{"https://co.uk/a"},
	{"https://m.github.io/a"},
	{"https://github.io/a"},
	{"https://de.m.example.co.uk/a", "https://de.example.co.uk./a", "https://de.mobile.example.co.uk:/a"},
	{"https://例え.jp/a", "https://xn--r8jz45g.jp/a", "http://WWW.例え。JP/a"},
	{"https://example.com/C++", "https://example.com/C%2B%2B", "https://example.com/C++;jsessionid=1F"},
	{"https://example.com/é a%2F(b)", "https://example.com/%C3%A9%20a%2f%28b%29"},
	{"https://example.com/é a/(b)"},
	{"https://example.com/a?q=é:x/y", "https://example.com/a?q=%C3%A9%3Ax%2Fy&JSESSIONID=1"},
	{"https://example.com/a?q=100%", "https://example.com/a?q=100%25"},
	{"https://example.com/a?q%3Db"},
	{"https://example.com/a?q=b"},
	{"https://[::1]:8080/a"},
	{"https://[::1:8080]/a"},
	{"https://www.com/a"},
	{"https://com/a"},
	{"https://\xff.com"},
	{"https://\xfe.com"},
	{"ftp://example.com/a"},
	{"example.com/a"},
	{"doc-1"},
	{"Doc-1"},
	{"doc-1/"},
}

func TestKeyJoinsSpellingsOfOnePageAndNoOthers(t *testing.T) {
	seen := map[string]string{}
	for _, spellings := range pages {
		key := fanout.Key(engine.Result{URL: spellings[0]})
		if other, taken := seen[key]; taken {
			t.Errorf("%q was joined with %q", spellings[0], other)
		}
		seen[key] = spellings[0]
		for _, url := range spellings[1:] {
			if fanout.Key(engine.Result{URL: url, Title: "another title"}) != key {
				t.Errorf("%q was not joined with %q", url, spellings[0])
			}
		}
	}
}

// The pairs are invented, and their labels are model-labelled.
func TestKeyAgreesWithLabelledPairs(t *testing.T) {
	var pairs []struct {
		A, B string
		Same bool `json:"want_same"`
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/urls.json")), &pairs); err != nil || len(pairs) == 0 {
		t.Fatal(err)
	}
	for _, p := range pairs {
		if a, b := fanout.Key(asURL(p.A)), fanout.Key(asURL(p.B)); a == b != p.Same {
			t.Errorf("%q and %q have the keys %q and %q", p.A, p.B, a, b)
		}
	}
}

func FuzzKeyIgnoresTheScheme(f *testing.F) {
	f.Add("example.com/a%2f%?b&utm_x=1#c")
	f.Fuzz(func(t *testing.T, rest string) {
		a, b := fanout.Key(engine.Result{URL: "http://host/" + rest}), fanout.Key(engine.Result{URL: "https://HOST:443/" + rest})
		if a != b && !strings.ContainsFunc(rest, unicode.IsControl) { // or else it is no URL
			t.Errorf("got %q and %q", a, b)
		}
	})
}
