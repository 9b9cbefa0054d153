// Package amgx reads the configs of NVIDIA's AmgX as a solver.Config.
//
// It takes both of AmgX's syntaxes, JSON and key=value, with AmgX's defaults and
// its scoping rules: a scope inherits nothing, and a method given by its name
// alone reads its settings from the top level. Keys and names may be in any
// letter case.
//
// A misspelt key is an error, and so is a misspelt name that some method reads, or
// a method that Weir lacks. A key that has no effect in Weir is a warning. One key
// is Weir's own: memory takes a stack spec, as in package stack.
package amgx

import (
	"fmt"
	"io"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/solver"
	"github.com/weir/weir/sparse"
)

// maxBytes is the most text that a config can have.
const maxBytes = 1 << 20

// File is what a config asks for.
type File struct {
	// Config has every setting that AmgX would use, its defaults included.
	Config solver.Config
	// MemorySpec is for solver.Options. It comes from the key memory, or else
	// from AmgX's pool keys, and is empty if there are none.
	MemorySpec string
	// RHSFromA says that a system with no right-hand side should be given A·1,
	// and not a vector of ones.
	RHSFromA bool
	// BlockSize is the one that a matrix read from a file should be given, or 0 for the file's own.
	BlockSize int
	// Warnings name the keys that have no effect, and say why, a line each.
	Warnings []string
}

// ParseError says where a config is wrong, and how. It matches device.ErrInvalid.
type ParseError struct {
	Line   int    // counted from 1, or 0 if the fault is a key left out
	Path   string // such as solver.smoother.max_iters or amg:cycle; empty for a syntax error
	Reason string
}

func (e *ParseError) Error() string {
	message := e.Reason
	if e.Path != "" {
		message = e.Path + ": " + message
	}
	if e.Line > 0 {
		message = fmt.Sprintf("line %d: %s", e.Line, message)
	}
	return message
}

// Is makes the error a device.ErrInvalid.
func (e *ParseError) Is(target error) bool { return target == errs.ErrInvalid }

// Parse reads a config of up to 1 MiB. Text that starts with a brace is JSON, which
// may have comments and trailing commas. An empty config asks for AmgX's defaults.
func Parse(r io.Reader) (File, error) {
	s, err := Settings{}.WithFile(r)
	if err != nil {
		return File{}, err
	}
	return s.File()
}

// translate turns the settings into a solver's.
func (c *config) translate() (File, error) {
	f := File{
		Config:     c.top.method("solver", outermost, 0),
		MemorySpec: c.top.memory(),
		RHSFromA:   c.top.flag("rhs_from_a"),
		BlockSize:  c.top.whole("block_convert", 0, 0, sparse.MaxBlockSize),
	}
	if c.err != nil {
		return File{}, c.err
	}
	if err := f.Config.Validate(); err != nil {
		return File{}, err
	}
	f.Warnings = c.warnings()
	return f, nil
}
