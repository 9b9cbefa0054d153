// Package data finds the public matrices, traces and configs that some tests
// read. They belong to others and are not part of the repository.
package data

import (
	"os"
	"path/filepath"
	"testing"
)

// Shared returns the path of a file or folder under $WEIR_SHARED, or under
// ../shared from the project's root. It skips the test when that is absent.
func Shared(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("WEIR_SHARED")
	if dir == "" {
		dir = filepath.Join(Root(t), "..", "shared")
	}
	path := filepath.Join(dir, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("no shared data at %s; set WEIR_SHARED to run this test", path)
	}
	return path
}

// Root returns the top folder of the repository, from any of its modules. It
// skips the test when the test binary runs outside the source tree.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "weir", "main.go")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Skip("this test needs the source tree")
		}
		dir = parent
	}
}
