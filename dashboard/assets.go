package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"strings"

	"github.com/otelsearch/otelsearch/internal/printable"
)

var (
	//go:embed assets/*.html
	pages embed.FS
	//go:embed assets/style.css
	style string
	//go:embed assets/live.js
	script string
)

// The style and the script are part of each page, so that the dashboard need
// not know its own path. The content security policy admits those two by hash.
var securityPolicy = "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
	"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func hashSource(text string) string {
	// Browsers hash the text after turning CRLF, which a checkout may have, into LF.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"style":     func() template.CSS { return template.CSS(style) },
	"script":    func() template.JS { return template.JS(script) },
	"printable": printable.Text,
	"count":     printable.Count,
	"join":      strings.Join,
	"plural":    printable.Plural[int],
	"because":   because,
}).ParseFS(pages, "assets/*.html"))
