package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A pkg is what go list says of a package.
type pkg struct {
	ImportPath, Dir, Export   string
	GoFiles, Deps             []string
	TestGoFiles, XTestGoFiles []string
	DepOnly                   bool
	Module                    struct{ Path, Dir string }
}

// A site is one call that orders work.
type site struct {
	id         int // from 1
	pkg        *pkg
	file       string
	start, end int    // offsets in the file
	name       string // the place, and the call as it is written
	results    *types.Tuple
}

// A survey is the packages under test, and their sites.
type survey struct {
	packages []*pkg
	sources  map[string][]byte // as they were parsed
	known    map[string]bool   // the functions that are declared or called
	sites    []*site
}

// survey type-checks the packages, so that a call is known by what it calls and
// not by its spelling: a WaitGroup's Wait is no site.
func (p plan) survey() (*survey, error) {
	out, err := p.goTool(append([]string{"list", "-export", "-deps", "-json"}, p.packages...)...)
	if err != nil {
		return nil, err
	}
	s := &survey{sources: map[string][]byte{}, known: map[string]bool{}}
	exports := map[string]string{}
	for list := json.NewDecoder(bytes.NewReader(out)); list.More(); {
		next := new(pkg)
		if err := list.Decode(next); err != nil {
			return nil, err
		}
		exports[next.ImportPath] = next.Export
		if !next.DepOnly {
			s.packages = append(s.packages, next)
		}
	}
	files := token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})}
	for _, pkg := range s.packages {
		if slices.Contains(p.kits, pkg.ImportPath[len(pkg.Module.Path):]) {
			continue
		}
		if err := s.search(pkg, p.calls, files, config); err != nil {
			return nil, err
		}
	}
	for _, name := range p.calls {
		if !s.known[name] {
			err = errors.Join(err, fmt.Errorf("there is no %s: if it has a new name, put that in the list of calls", name))
		}
	}
	return s, err
}

func (s *survey) search(p *pkg, calls []string, files *token.FileSet, config types.Config) error {
	var trees []*ast.File
	for _, name := range p.GoFiles {
		path := filepath.Join(p.Dir, name)
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		tree, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		s.sources[path], trees = source, append(trees, tree)
	}
	info := &types.Info{Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}}
	if _, err := config.Check(p.ImportPath, files, trees, info); err != nil {
		return err
	}
	for _, object := range slices.AppendSeq(slices.Collect(maps.Values(info.Defs)), maps.Values(info.Uses)) {
		if f, ok := object.(*types.Func); ok {
			s.known[shortName(f)], s.known[f.Name()] = true, true
		}
	}
	for _, tree := range trees {
		for node := range ast.Preorder(tree) {
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			name, _ := call.Fun.(*ast.Ident)
			if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
				name = selector.Sel
			}
			if callee, ok := info.Uses[name].(*types.Func); ok && (slices.Contains(calls, shortName(callee)) || slices.Contains(calls, callee.Name())) {
				s.add(p, files, call, callee)
			}
		}
	}
	return nil
}

// shortName is package.Function or package.Type.Method.
func shortName(f *types.Func) string {
	if receiver := f.Signature().Recv(); receiver != nil {
		return strings.TrimPrefix(types.TypeString(receiver.Type(), (*types.Package).Name), "*") + "." + f.Name()
	}
	return f.Pkg().Name() + "." + f.Name()
}

func (s *survey) add(p *pkg, files *token.FileSet, call *ast.CallExpr, callee *types.Func) {
	start, end := files.Position(call.Pos()), files.Position(call.End())
	text, _, _ := bytes.Cut(s.sources[start.Filename][start.Offset:end.Offset], []byte("\n"))
	s.sites = append(s.sites, &site{
		id: len(s.sites) + 1, pkg: p, file: start.Filename, start: start.Offset, end: end.Offset, results: callee.Signature().Results(),
		name: fmt.Sprintf("%s:%d %s", filepath.ToSlash(start.Filename[len(p.Module.Dir)+1:]), start.Line, text),
	})
}

// switchSource is the package that says which site is out. With none out, it
// lists the sites that are reached. It allocates nothing after a site's first call.
const switchSource = `package mutant

import ("fmt"; "os"; "strconv"; "sync/atomic")

var out, _ = strconv.Atoi(os.Getenv(%q))
var reached [%d + 1]atomic.Bool

func Out(id int) bool {
	if out == 0 && !reached[id].Swap(true) {
		if log, err := os.OpenFile(os.Getenv(%q), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
			fmt.Fprintln(log, id)
			log.Close()
		}
	}
	return id == out
}
`

// overlay writes the switched sources into a folder, and returns the file for go's -overlay flag.
func (s *survey) overlay(dir string) (string, error) {
	module := s.packages[0].Module
	sources := map[string][]byte{
		filepath.Join(module.Dir, "internal", "mutant", "mutant.go"): fmt.Appendf(nil, switchSource, outVariable, len(s.sites), reachedVariable),
	}
	byFile := map[string][]*site{}
	for _, site := range s.sites {
		byFile[site.file] = append(byFile[site.file], site)
	}
	for file, sites := range byFile {
		sources[file] = switched(s.sources[file], sites, module.Path+"/internal/mutant")
	}
	replace := map[string]string{}
	for file, source := range sources {
		replace[file] = filepath.Join(dir, fmt.Sprintf("%d.go", len(replace)))
		if err := os.WriteFile(replace[file], source, 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	path := filepath.Join(dir, "overlay.json")
	return path, errors.Join(err, os.WriteFile(path, text, 0o600))
}

// switched puts each site behind its switch, and keeps every line's number. A
// call that is out succeeds at once: it returns true for a bool, and otherwise
// zero, which is no error and a mark that has passed.
func switched(source []byte, sites []*site, switchPath string) []byte {
	type insertion struct {
		at   int
		text string
	}
	var insertions []insertion
	imports := map[string]string{switchPath: "_mutant"}
	qualify := func(p *types.Package) string {
		if p.Path() == sites[0].pkg.ImportPath {
			return ""
		}
		imports[p.Path()] = "_" + p.Name()
		return imports[p.Path()]
	}
	for _, s := range sites {
		var results, values []string
		for v := range s.results.Variables() {
			name := types.TypeString(v.Type(), qualify)
			results, values = append(results, name), append(values, "*new("+name+")")
			if name == "bool" {
				values[len(values)-1] = "true"
			}
		}
		head := fmt.Sprintf("func() (%s) { if _mutant.Out(%d) { return %s }; ", strings.Join(results, ", "), s.id, strings.Join(values, ", "))
		if results != nil {
			head += "return "
		}
		insertions = append(insertions, insertion{s.start, head}, insertion{s.end, " }()"})
	}
	clause, _ := parser.ParseFile(token.NewFileSet(), "", source, parser.PackageClauseOnly) // it has parsed before
	for _, path := range slices.Sorted(maps.Keys(imports)) {
		insertions = append(insertions, insertion{int(clause.Name.End() - clause.FileStart), fmt.Sprintf("; import %s %q", imports[path], path)})
	}
	slices.SortStableFunc(insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	var out []byte
	done := 0
	for _, in := range insertions {
		out, done = append(append(out, source[done:in.at]...), in.text...), in.at
	}
	return append(out, source[done:]...)
}
