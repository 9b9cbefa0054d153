package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
)

// readFile gives a file to a reader, with progress and cancellation. An error
// starts with the path.
func readFile[T any](ctx context.Context, c *console, path string, read func(io.Reader) (T, error)) (v T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return v, inFile(path, err)
	}
	defer func() { _ = f.Close() }() // nothing was written

	// A deadline wakes a read that waits on a pipe.
	defer context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })()

	size := int64(-1)
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		size = info.Size()
	}
	bar := c.progress("reading "+oneLine(filepath.Base(path)), size)
	defer func() { _ = bar.Finish() }()
	v, err = read(&watchedReader{ctx, f, bar})
	return v, inFile(path, err)
}

type watchedReader struct {
	ctx context.Context
	r   io.Reader
	bar *progressbar.ProgressBar
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.r.Read(p)
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	_ = w.bar.Add(n)
	return n, err
}

// inFile puts a path before an error, in place of any that it has.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	if p, ok := errors.AsType[*fs.PathError](err); ok {
		err = p.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// checkOutput finds out, before a long job, whether the file that a flag names,
// if any, can be written, and that it will not replace one of the job's inputs.
func checkOutput(flag, path string, inputs ...string) error {
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return fmt.Errorf("%s %s is a folder", flag, path)
	case isOneOf(path, inputs):
		return fmt.Errorf("%s %s is also an input, and would be lost", flag, path)
	case path == "", err == nil && !info.Mode().IsRegular(), standardFile(info) != nil:
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0) // a rename would replace even a read-only file
	if err == nil {
		err = f.Close()
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		f, _, err = createBeside(path)
	}
	if err != nil {
		return fmt.Errorf("%s %w", flag, inFile(path, err))
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
}

// isOneOf reports whether path leads to the same regular file as one of others.
func isOneOf(path string, others []string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && slices.ContainsFunc(others, func(name string) bool {
		other, err := os.Stat(name)
		return err == nil && os.SameFile(info, other)
	})
}

// samePlace reports whether two outputs, which need not exist yet, would be one file.
func samePlace(a, b string) bool {
	fullA, _ := filepath.Abs(a)
	fullB, _ := filepath.Abs(b)
	return fullA == fullB || isOneOf(a, []string{b})
}

// standardFile returns standard output or standard error if it goes to that file, or else nil.
func standardFile(info fs.FileInfo) *os.File {
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if own, err := f.Stat(); err == nil && os.SameFile(info, own) {
			return f
		}
	}
	return nil
}

// writeFile leaves the file whole, or else as it was. A device, a pipe or the
// file behind /dev/stdout cannot be replaced, and is written in place.
func writeFile(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	if f := standardFile(old); f != nil {
		return inFile(path, write(f))
	}
	if err == nil && !old.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil {
			err = errors.Join(write(f), f.Close())
		}
		return inFile(path, err)
	}

	f, target, err := createBeside(path)
	if err != nil {
		return inFile(path, err)
	}
	if old != nil {
		_ = f.Chmod(old.Mode().Perm()) // not every file system has modes
	}
	if err = errors.Join(write(f), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), target)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return inFile(path, err)
}

// createBeside makes a new file in the folder of what path leads to.
func createBeside(path string) (f *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	f, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".weir-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return f, target, err
}
