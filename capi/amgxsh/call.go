//go:build linux && cgo

package main

// The way in and out of every call: handles, locks, panics and messages.

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/capi/internal/process"
	"github.com/weir/weir/comm"
)

// call runs the body of a function that has no resources.
func call(fn func() error) code { return report(guard(fn)) }

func guard(fn func() error) (err error) {
	process.Enter(func() { err = foreign.Try(fn) })
	return err
}

// report prints an error, in one piece, and returns its code.
func report(err error) code {
	if err == nil {
		return rcOK
	}
	show(describe(err))
	return codeOf(err)
}

// describe puts before an error the name of the function that the program called.
func describe(err error) string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if _, name, ok := strings.Cut(frame.Function, ".AMGX_"); ok {
			return fmt.Sprintf("AMGX_%s: %v\n", name, err)
		}
	}
	return fmt.Sprintln(err)
}

// call runs fn as the one current call on r. What fn says is printed once r is free again, since the callback may use it.
func (r *resources) call(fn func() error) code {
	r.mu.Lock()
	err := guard(fn)
	said := r.said
	r.said = nil
	r.mu.Unlock()
	for _, text := range said {
		show(text)
	}
	if err != nil && isSet(r.config.value("exception_handling")) {
		fmt.Fprint(os.Stderr, describe(err))
		abort(1)
	}
	return report(err)
}

// say prints a message at the end of the current call.
func (r *resources) say(format string, args ...any) {
	r.said = append(r.said, fmt.Sprintf(format, args...))
}

// together runs fn on every rank, and fails on all with one code if it fails on any.
func together(ranks comm.Comm, fn func() error) error {
	return ranks.Together(ctx, func() error { return foreign.Try(fn) }, errorKinds()...)
}

// An object is what a handle stands for. The method works on a nil pointer.
type object interface {
	// kind is the object's name, and the code for a handle that is not one.
	kind() (string, code)
}

// A member is the resources, or something that was made from them.
type member interface {
	object
	owner() *resources
}

func unknown[T object](h handle) error {
	name, c := (*new(T)).kind()
	return c.errorf("%#x is not a live %s handle", h, name)
}

func lookup[T object](h handle) (T, error) {
	v, ok := foreign.Lookup[T](h)
	if !ok {
		return v, unknown[T](h)
	}
	return v, nil
}

// with runs the body of a function whose first handle is h.
func with[T member](h handle, fn func(T) error) code {
	v, err := lookup[T](h)
	if err != nil {
		return report(err)
	}
	return v.owner().call(func() error {
		if _, err := lookup[T](h); err != nil { // another thread has destroyed it meanwhile
			return err
		}
		if v.owner().closed {
			return invalidf("the resources have been destroyed")
		}
		return fn(v)
	})
}

// destroy ends a handle, and calls free unless the resources have already taken all with them.
func destroy[T member](h handle, free func(T) error) code {
	v, ok := foreign.Take[T](h)
	if !ok {
		return report(unknown[T](h))
	}
	return v.owner().call(func() error {
		if v.owner().closed {
			return nil
		}
		return free(v)
	})
}

// discard is destroy for an object that has no resources.
func discard[T object](h handle) code {
	if _, ok := foreign.Take[T](h); !ok {
		return report(unknown[T](h))
	}
	return rcOK
}

// create stores at out a handle of what build returns. If that fails it stores nothing, and programs rely on that.
func create[T object](out address, build func() (T, error)) error {
	h := foreign.Result[handle]("the place for the handle", out)
	v, err := build()
	if err == nil {
		*h = foreign.NewHandle(v)
	}
	return err
}

// setInt stores a result.
func setInt(name string, out address, v int) { *foreign.Result[int32](name, out) = int32(v) }
