package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestBuilderManifestListsThisDistribution(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		must(t, err)
		return string(text)
	}
	const ours = "github.com/otelsearch/otelsearch/collector"

	builder := regexp.MustCompile(`builder@(\S+)`).FindStringSubmatch(read("../../builder.yaml"))[1]
	if !strings.Contains(read("../../go.mod"), "collector/otelcol "+builder+"\n") {
		t.Errorf("builder %s needs otelcol of that version, which go.mod does not require", builder)
	}
	var listed []string
	for _, entry := range regexp.MustCompile(`gomod: ((\S+) \S+)`).FindAllStringSubmatch(read("../../builder.yaml"), -1) {
		versioned, module := entry[1], entry[2]
		if listed = append(listed, module); module != ours && !strings.Contains(read("../../go.mod"), versioned+"\n") {
			t.Errorf("builder.yaml has %s, which go.mod does not require", versioned)
		}
	}
	imported := []string{ours}
	for _, entry := range regexp.MustCompile(`"(\S+/(receiver|processor|exporter|storage|provider)/\w+)"`).FindAllStringSubmatch(read("main.go"), -1) {
		imported = append(imported, entry[1])
	}
	slices.Sort(listed)
	slices.Sort(imported)
	if !slices.Equal(listed, imported) {
		t.Errorf("builder.yaml lists\n%q\nand main.go imports\n%q", listed, imported)
	}
}
