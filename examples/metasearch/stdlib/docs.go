// Package stdlib searches the documentation of Go's standard library, in three
// ways of different quality and cost. It knows nothing of telemetry.
package stdlib

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/build"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/engine"
)

// A Doc documents a package, or one of its exported names.
type Doc struct {
	Title   string // as in "net/http.Client.Do"
	URL     string
	Text    string // on one line
	Snippet string // the start of Text
}

// Name returns the title as code spells it, as in "http.Client.Do".
func (d Doc) Name() string { return d.Title[strings.LastIndexByte(d.Title, '/')+1:] }

// Result returns d as a hit.
func (d Doc) Result(score float64) engine.Result {
	return engine.Result{URL: d.URL, Title: d.Title, Snippet: d.Snippet, Score: score}
}

// Load reads the documentation from the installed toolchain's source.
func Load() ([]Doc, error) {
	ctx := build.Default
	if ctx.GOROOT == "" { // built with -trimpath
		out, err := exec.Command("go", "env", "GOROOT").Output()
		if err != nil {
			return nil, fmt.Errorf("finding Go's source; set GOROOT: %w", err)
		}
		ctx.GOROOT = strings.TrimSpace(string(out))
	}
	// The final separator follows a link, which src is on Debian.
	src := filepath.Join(ctx.GOROOT, "src") + string(filepath.Separator)

	var dirs []string
	err := filepath.WalkDir(src, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if name := entry.Name(); name[0] == '_' || slices.Contains([]string{"cmd", "internal", "testdata", "vendor"}, name) {
			return fs.SkipDir
		}
		dirs = append(dirs, dir)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading Go's source; set GOROOT: %w", err)
	}

	packages := make([][]Doc, len(dirs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, dir := range dirs {
		group.Go(func() (err error) {
			packages[i], err = loadPackage(&ctx, dir, filepath.ToSlash(strings.TrimPrefix(dir, src)))
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(packages...), err
}

func loadPackage(ctx *build.Context, dir, path string) ([]Doc, error) {
	names, err := fs.Glob(os.DirFS(dir), "*.go")
	if err != nil {
		return nil, err
	}
	fset := token.NewFileSet()
	var files []*ast.File
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		if ok, _ := ctx.MatchFile(dir, name); !ok { // for another platform
			continue
		}
		file, err := parser.ParseFile(fset, filepath.Join(dir, name), nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	pkg, err := doc.NewFromFiles(fset, files, path)
	if err != nil {
		return nil, err
	}
	return docsOf(pkg), nil
}

// docsOf lists what is documented in pkg.
func docsOf(pkg *doc.Package) (docs []Doc) {
	add := func(name, text string) {
		text = strings.Join(strings.Fields(string(pkg.Text(text))), " ")
		d := Doc{Title: pkg.ImportPath, URL: "https://pkg.go.dev/" + pkg.ImportPath, Text: text, Snippet: shorten(text)}
		if name != "" {
			d.Title, d.URL = d.Title+"."+name, d.URL+"#"+name
		}
		if d.Text != "" {
			docs = append(docs, d)
		}
	}
	add("", pkg.Doc)
	funcs, values := pkg.Funcs, slices.Concat(pkg.Consts, pkg.Vars)
	for _, t := range pkg.Types {
		add(t.Name, t.Doc)
		for _, m := range t.Methods {
			add(t.Name+"."+m.Name, m.Doc)
		}
		funcs, values = append(funcs, t.Funcs...), slices.Concat(values, t.Consts, t.Vars)
	}
	for _, f := range funcs {
		add(f.Name, f.Doc)
	}
	for _, group := range values {
		synopsis := pkg.Synopsis(group.Doc)
		for _, spec := range group.Decl.Specs {
			value := spec.(*ast.ValueSpec)
			if name := value.Names[0]; name.IsExported() {
				add(name.Name, cmp.Or(value.Doc.Text(), synopsis))
			}
		}
	}
	return docs
}

// shorten cuts text between words.
func shorten(text string) string {
	const maxBytes = 200
	if len(text) <= maxBytes {
		return text
	}
	return text[:max(strings.LastIndexByte(text[:maxBytes], ' '), 0)] + "…"
}

// defaultLimit is how many results a query without a limit gets.
const defaultLimit = 10

// best returns the hits with the highest scores.
func best(hits []engine.Result, q engine.Query) engine.Response {
	slices.SortFunc(hits, func(a, b engine.Result) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(len(a.Title), len(b.Title)), cmp.Compare(a.Title, b.Title))
	})
	return engine.Response{Results: hits[:min(len(hits), cmp.Or(q.Limit, defaultLimit))]}
}
