package otelsearch_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var goSnippet = regexp.MustCompile("(?s)```go\r?\n(.*?)```")

// files returns the text of the repository's files with an extension, by path.
func files(t *testing.T, ext string) map[string]string {
	texts := map[string]string{}
	err := filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != "." && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ext {
			return err
		}
		text, err := os.ReadFile(path)
		texts[path] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// A snippet is compiled because it is an excerpt of code that is.
func TestGoSnippetsInDocsAreCompiledCode(t *testing.T) {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	var code strings.Builder
	for _, text := range files(t, ".go") {
		code.WriteString(squeeze(text) + "\n")
	}
	for path, doc := range files(t, ".md") {
		for _, snippet := range goSnippet.FindAllStringSubmatch(doc, -1) {
			if !strings.Contains(code.String(), squeeze(snippet[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", path, snippet[1])
			}
		}
	}
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	docs := files(t, ".md")
	notInAnchors := regexp.MustCompile(`[^\w #\n-]`)
	for path, doc := range docs {
		doc = goSnippet.ReplaceAllString(doc, "") // where f[T](x) is no link
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(doc, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			headings := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(docs[target]), ""), " ", "-")
			if _, err := os.Stat(target); err != nil || link[2] != "" && !strings.Contains(headings, "#-"+link[2]+"\n") {
				t.Errorf("%s has a broken link: %s", path, link[0])
			}
		}
	}
}

func TestArchitectureListsEveryLibraryPackageAndNoOther(t *testing.T) {
	page := files(t, ".md")[filepath.Join("docs", "architecture.md")]
	notLibrary := regexp.MustCompile(`^(\.|bench|examples|collector/.+|dashboard/browsertest)(/|$)|testdata`)
	for path := range files(t, ".go") {
		if dir := filepath.ToSlash(filepath.Dir(path)); !notLibrary.MatchString(dir) && !strings.Contains(page, "`"+dir+"`") {
			t.Fatalf("docs/architecture.md lacks %s", dir)
		}
	}
	for _, listed := range regexp.MustCompile("`([a-z/]*internal/[a-z/]+)`").FindAllStringSubmatch(page, -1) {
		if _, err := os.Stat(listed[1]); err != nil {
			t.Errorf("docs/architecture.md lists %s, which is gone", listed[1])
		}
	}
}
