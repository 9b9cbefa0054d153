package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"
)

// readFile gives a file to a reader, with progress and cancellation. An error
// starts with the path.
func readFile[T any](ctx context.Context, c *console, path string, read func(io.Reader) (T, error)) (v T, err error) {
	f, err := open(ctx, path, os.O_RDONLY)
	if err != nil {
		return v, inFile(path, err)
	}
	defer func() { _ = f.Close() }() // nothing was written

	defer wakeOnCancel(ctx, f)()

	size := int64(-1)
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		size = info.Size()
	}
	bar := c.progress("reading "+oneLine(filepath.Base(path)), size)
	defer func() { _ = bar.Finish() }()
	v, err = read(&watchedReader{ctx, f, bar})
	return v, inFile(path, err)
}

// open is os.OpenFile that gives up when ctx ends. Opening a FIFO waits until its
// other end is open, and nothing interrupts that, so it is left to a goroutine.
func open(ctx context.Context, path string, flag int) (*os.File, error) {
	type opened struct {
		f   *os.File
		err error
	}
	done := make(chan opened)
	go func() {
		f, err := os.OpenFile(path, flag, 0)
		select {
		case done <- opened{f, err}:
		case <-ctx.Done():
			_ = f.Close() // nothing was written
		}
	}()
	select {
	case o := <-done:
		return o.f, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// wakeOnCancel ends any read or write that is waiting on a pipe when ctx ends.
func wakeOnCancel(ctx context.Context, f *os.File) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = f.SetDeadline(time.Now()) })
}

type watchedReader struct {
	ctx context.Context
	f   *os.File
	bar *progressbar.ProgressBar
}

func (w *watchedReader) Read(p []byte) (int, error) { return w.watch(w.f.Read(p)) }

func (w *watchedReader) ReadAt(p []byte, at int64) (int, error) { return w.watch(w.f.ReadAt(p, at)) }

func (w *watchedReader) Seek(to int64, whence int) (int64, error) { return w.f.Seek(to, whence) }

func (w *watchedReader) watch(n int, err error) (int, error) {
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
