// Package manual_test holds README.md and docs/ to the code: it builds their
// programs, runs their commands and follows their links.
package manual_test

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/weir/weir/internal/test/data"
)

const module = "github.com/weir/weir"

// The kinds of piece. That of a fenced block is its language, or plain.
const (
	plain  = ""
	span   = "code span"
	link   = "link"
	anchor = "anchor"
)

// A piece is a part of a page that can be checked.
type piece struct{ page, kind, text string }

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// pieces returns those of one kind, from every page.
func pieces(t *testing.T, kind string) (found []piece) {
	t.Helper()
	root := os.DirFS(data.Root(t))
	pages, err := fs.Glob(root, "docs/*.md")
	require.NoError(t, err)
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	for _, page := range append(pages, "README.md") {
		source, err := fs.ReadFile(root, page)
		require.NoError(t, err)
		require.NoError(t, ast.Walk(parser.Parse(text.NewReader(source)), func(n ast.Node, entering bool) (ast.WalkStatus, error) {
			p := piece{page: page}
			switch n := n.(type) {
			case *ast.FencedCodeBlock:
				p.kind, p.text = string(n.Language(source)), string(n.Lines().Value(source))
				assert.Contains(t, []string{"go", "cuda", "c", "python", "sh", "json", plain}, p.kind, "%s has a block that no test reads", page)
			case *ast.CodeSpan:
				p.kind, p.text = span, words(n, source)
			case *ast.Link:
				p.kind, p.text = link, string(n.Destination)
			case *ast.Image:
				p.kind, p.text = link, string(n.Destination)
			case *ast.Heading:
				p.kind, p.text = anchor, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(words(n, source)), ""), " ", "-")
			default:
				return ast.WalkContinue, nil
			}
			if entering && p.kind == kind {
				found = append(found, p)
			}
			return ast.WalkContinue, nil
		}))
	}
	require.NotEmpty(t, found, "no page has a %q", kind)
	return found
}

func words(n ast.Node, source []byte) (s string) {
	if leaf, ok := n.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		s += words(child, source)
	}
	return s
}

// sources returns the repository's files whose paths match, by path. Walking the
// tree also keeps a change to any package from being answered by the test cache.
func sources(t *testing.T, pattern string) map[string]string {
	t.Helper()
	root, match, files := os.DirFS(data.Root(t)), regexp.MustCompile(pattern), map[string]string{}
	require.NoError(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == ".git" || path == "build"):
			return fs.SkipDir
		case !entry.IsDir() && match.MatchString(path):
			var content []byte
			content, err = fs.ReadFile(root, path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

func exists(t *testing.T, path string) bool {
	_, err := os.Stat(filepath.Join(data.Root(t), path))
	return err == nil
}

func TestLinksResolveAndTheReadmeListsEveryPage(t *testing.T) {
	anchors, listed := map[string]bool{}, map[string]bool{}
	for _, p := range pieces(t, anchor) {
		anchors[p.page+"#"+p.text] = true
	}
	for _, p := range pieces(t, link) {
		to, err := url.Parse(p.text)
		require.NoError(t, err, p.page)
		if to.IsAbs() {
			continue
		}
		target := (&url.URL{Path: "/" + p.page}).ResolveReference(to).Path[1:]
		assert.True(t, exists(t, target), "%s links to %s, which is not there", p.page, p.text)
		assert.True(t, to.Fragment == "" || anchors[target+"#"+to.Fragment], "%s links to %s, which is no heading", p.page, p.text)
		listed[target] = listed[target] || p.page == "README.md"
	}
	for page := range sources(t, `^docs/[^/]*\.md$`) {
		assert.True(t, listed[page], "README.md does not link to %s", page)
	}
}
