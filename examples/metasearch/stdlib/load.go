package stdlib

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/build"
	"go/doc"
	"go/parser"
	"go/printer"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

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

	packages, mentions := make([][]Doc, len(dirs)), make([]map[string]bool, len(dirs))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, dir := range dirs {
		group.Go(func() (err error) {
			mentions[i] = map[string]bool{}
			packages[i], err = loadPackage(&ctx, dir, filepath.ToSlash(strings.TrimPrefix(dir, src)), mentions[i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	docs := slices.Concat(packages...)
	rateFame(docs, mentions)
	return docs, nil
}

// loadPackage also adds the names that the package and its tests use to mentions.
func loadPackage(ctx *build.Context, dir, path string, mentions map[string]bool) ([]Doc, error) {
	names, err := fs.Glob(os.DirFS(dir), "*.go")
	if err != nil {
		return nil, err
	}
	fset := token.NewFileSet()
	var files []*ast.File
	for _, name := range names {
		if ok, _ := ctx.MatchFile(dir, name); !ok { // for another platform
			continue
		}
		source, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		if addMentions(mentions, source); strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(fset, name, source, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	if len(files) == 0 {
		return nil, nil
	}
	var mode doc.Mode
	if path == "builtin" { // its names are in lower case
		mode = doc.AllDecls
	}
	pkg, err := doc.NewFromFiles(fset, files, path, mode)
	if err != nil {
		return nil, err
	}
	return docsOf(fset, pkg), nil
}

// docsOf lists pkg and each of its exported names, with or without a comment.
func docsOf(fset *token.FileSet, pkg *doc.Package) (docs []Doc) {
	add := func(name, signature, text string) {
		d := Doc{
			Title: pkg.ImportPath, URL: Site + pkg.ImportPath,
			Signature: signature, Synopsis: pkg.Synopsis(text), Text: oneLine(string(pkg.Text(text))),
		}
		if name != "" {
			d.Title, d.URL = d.Title+"."+name, d.URL+"#"+name
		}
		docs = append(docs, d)
	}
	add("", "package "+pkg.Name, pkg.Doc)
	funcs, values := pkg.Funcs, slices.Concat(pkg.Consts, pkg.Vars)
	for _, t := range pkg.Types {
		add(t.Name, "type "+t.Name, t.Doc)
		for _, m := range t.Methods {
			add(t.Name+"."+m.Name, signature(fset, m), m.Doc)
		}
		funcs, values = append(funcs, t.Funcs...), slices.Concat(values, t.Consts, t.Vars)
	}
	for _, f := range funcs {
		add(f.Name, signature(fset, f), f.Doc)
	}
	for _, group := range values {
		synopsis := pkg.Synopsis(group.Doc)
		for _, spec := range group.Decl.Specs {
			value := spec.(*ast.ValueSpec)
			for _, ident := range value.Names {
				if name := ident.Name; name != "_" {
					add(name, group.Decl.Tok.String()+" "+name, cmp.Or(value.Doc.Text(), strings.TrimSpace(synopsis+" "+value.Comment.Text())))
				}
			}
		}
	}
	return docs
}

func signature(fset *token.FileSet, f *doc.Func) string {
	var text strings.Builder
	_ = printer.Fprint(&text, fset, f.Decl) // a Builder never fails
	return oneLine(text.String())
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
