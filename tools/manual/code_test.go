package manual_test

import (
	"encoding/json"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/test/data"
)

// build runs "go build" or "go test -c" in the repository, and returns the program.
func build(t *testing.T, verb string, args ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program.exe")
	cmd := exec.Command("go", append([]string{verb, "-o", program, "-buildvcs=false", "-ldflags=-s -w"}, args...)...)
	cmd.Dir = data.Root(t)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	name = filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func whole(p piece) bool { return strings.HasPrefix(p.text, "package ") }

func TestWholeProgramsAndTestsRun(t *testing.T) {
	for _, p := range slices.DeleteFunc(pieces(t, "go"), func(p piece) bool { return !whole(p) }) {
		t.Run(p.page, func(t *testing.T) {
			name, verb, flags := "main.go", "build", []string(nil)
			if !strings.HasPrefix(p.text, "package main\n") {
				require.Contains(t, p.text, "\nfunc Test", "a whole file is a program or a test")
				name, verb, flags = "page_test.go", "test", []string{"-c", "-vet=off"}
			}
			// The overlay puts the file in the module, and leaves the checkout as it is.
			dir, place := t.TempDir(), filepath.Join(data.Root(t), "examples", "page", name)
			overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{place: write(t, dir, name, p.text)}})
			require.NoError(t, err)
			cmd := exec.Command(build(t, verb, append(flags, "-overlay", write(t, dir, "overlay.json", string(overlay)), place)...))
			cmd.Dir = dir
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
		})
	}
}

// unindented has each line between newlines, with its spaces made single.
func unindented(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		b.WriteString("\n" + strings.Join(strings.Fields(line), " "))
	}
	return b.String() + "\n"
}

func TestOtherCodeIsQuotedFromExamples(t *testing.T) {
	for kind, pattern := range map[string]string{
		"go": `^examples/.*\.go$|/example_test\.go$`, "cuda": `^examples/.*\.cu$`,
		"c": `^capi/testdata/.*\.c$`, "python": `^capi/testdata/.*\.py$`,
	} {
		var examples string
		for _, code := range sources(t, pattern) {
			examples += unindented(code) + "\x00"
		}
		for _, p := range pieces(t, kind) {
			assert.True(t, whole(p) || strings.Contains(examples, unindented(p.text)), "no example has these lines of %s:\n%s", p.page, p.text)
		}
	}
}

// publicPackages returns the documentation of every package that a user can import, by folder.
func publicPackages(t *testing.T) map[string]*doc.Package {
	t.Helper()
	set, files := token.NewFileSet(), map[string][]*ast.File{}
	private := regexp.MustCompile(`^(cmd|examples|tools|capi/amgxsh|capi/libweir)/|(^|/)(internal|testdata)/`)
	for name, code := range sources(t, `\.go$`) {
		if !private.MatchString(name) {
			file, err := parser.ParseFile(set, name, code, parser.ParseComments)
			require.NoError(t, err)
			files[path.Dir(name)] = append(files[path.Dir(name)], file)
		}
	}
	packages := map[string]*doc.Package{}
	for dir := range files {
		var err error
		packages[dir], err = doc.NewFromFiles(set, files[dir], module+"/"+dir)
		require.NoError(t, err)
	}
	require.Contains(t, slices.Collect(maps.Keys(packages)), "mr/pool")
	return packages
}

func TestEveryPublicPackageHasACommentAndAnExampleThatRuns(t *testing.T) {
	for dir, p := range publicPackages(t) {
		assert.True(t, strings.HasPrefix(p.Doc, "Package "+p.Name+" "), "%s has no package comment", dir)
		examples := p.Examples
		for _, f := range p.Funcs {
			examples = append(examples, f.Examples...)
		}
		assert.True(t, slices.ContainsFunc(examples, func(e *doc.Example) bool { return e.Output != "" }), "%s has no Example with an output", dir)
	}
}

// members returns the exported names in each package and each type, by the package's or type's name.
func members(t *testing.T) map[string][]string {
	in := map[string][]string{}
	for _, p := range publicPackages(t) {
		values, funcs := slices.Concat(p.Consts, p.Vars), p.Funcs
		for _, typ := range p.Types {
			values, funcs = slices.Concat(values, typ.Consts, typ.Vars), slices.Concat(funcs, typ.Funcs)
			in[p.Name] = append(in[p.Name], typ.Name)
			for _, method := range typ.Methods {
				in[typ.Name] = append(in[typ.Name], method.Name)
			}
			ast.Inspect(typ.Decl, func(n ast.Node) bool {
				if field, ok := n.(*ast.Field); ok {
					for _, name := range field.Names {
						in[typ.Name] = append(in[typ.Name], name.Name)
					}
				}
				return true
			})
		}
		for _, v := range values {
			in[p.Name] = append(in[p.Name], v.Names...)
		}
		for _, f := range funcs {
			in[p.Name] = append(in[p.Name], f.Name)
		}
	}
	return in
}

func TestTheNamesInTheTextExist(t *testing.T) {
	in, selector := members(t), regexp.MustCompile(`\b(\w+)\.([A-Z]\w*)`)
	for _, p := range pieces(t, span) {
		for _, m := range selector.FindAllStringSubmatch(p.text, -1) {
			if names, ours := in[m[1]]; ours {
				assert.True(t, slices.Contains(names, m[2]), "%s names %s, which does not exist", p.page, m[0])
			}
		}
	}
}
