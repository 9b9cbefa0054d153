//go:build amd64 || arm64

package toolkit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ebitengine/purego"

	"github.com/weir/weir/internal/errs"
)

// load opens the file that an environment variable names, or else the first of names
// that it finds. It stores each of the library's functions through its pointer.
func load(variable string, names []string, functions map[string]any) error {
	paths := slices.Clone(names)
	for _, place := range [...][2]string{{"CONDA_PREFIX", "lib"}, {"CUDA_HOME", "lib64"}} {
		for _, name := range names {
			if root := os.Getenv(place[0]); root != "" {
				paths = append(paths, filepath.Join(root, place[1], name))
			}
		}
	}
	given := os.Getenv(variable)
	if given != "" {
		paths = []string{given}
	}
	for _, path := range paths {
		library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err == nil {
			return bind(library, path, functions)
		}
		if given != "" {
			return fmt.Errorf("%w: $%s does not load: %w", errs.ErrUnsupported, variable, err)
		}
	}
	return fmt.Errorf("%w: none of %v is installed; set $%s to the path of one", errs.ErrUnsupported, names, variable)
}

func bind(library uintptr, path string, functions map[string]any) error {
	for name, function := range functions {
		addr, err := purego.Dlsym(library, name)
		if err != nil {
			return fmt.Errorf("%w: %s has no %s", errs.ErrUnsupported, path, name)
		}
		purego.RegisterFunc(function, addr)
	}
	return nil
}
