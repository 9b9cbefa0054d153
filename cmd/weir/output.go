package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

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
	fullA, _ := filepath.Abs(resolve(a))
	fullB, _ := filepath.Abs(resolve(b))
	return fullA == fullB || isOneOf(a, []string{b})
}

// resolve follows links to the name that a write to path would reach. Unlike
// filepath.EvalSymlinks, it also follows one whose target does not exist yet.
func resolve(path string) string {
	const mostLinks = 40 // as in Linux, which refuses to open a longer chain
	for range mostLinks {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(cmp.Or(dir, "."))
		if err != nil {
			break
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		path = target
		if !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target // Join would cancel a link in target against a ".." after it
		}
	}
	return path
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
func writeFile(ctx context.Context, path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	if f := standardFile(old); f != nil {
		return inFile(path, write(f))
	}
	if err == nil && !old.Mode().IsRegular() {
		return inFile(path, writeInPlace(ctx, path, write))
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

func writeInPlace(ctx context.Context, path string, write func(io.Writer) error) error {
	f, err := open(ctx, path, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer wakeOnCancel(ctx, f)()
	if err = errors.Join(write(f), f.Close()); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// createBeside makes a new file in the folder of what path leads to.
func createBeside(path string) (f *os.File, target string, err error) {
	target = resolve(path)
	f, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".weir-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return f, target, err
}
