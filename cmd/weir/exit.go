package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
)

// A failure is the error of a job that ran: the command still prints its
// report, and exits with 1. Any other error is bad input, and exits with 2.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func failed(err error) bool { return errors.As(err, new(failure)) }

// classify sorts an error from the library into bad input and failure.
func classify(err error) error {
	for _, input := range []error{device.ErrInvalid, device.ErrUnsupported} {
		if errors.Is(err, input) && !errors.Is(err, mr.ErrOutOfMemory) {
			return err
		}
	}
	if p, ok := errors.AsType[*fs.PathError](err); ok && p.Op == "open" { // a path in the stack spec
		return err
	}
	return asFailure(err)
}

func asFailure(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// unwritten is the failure to write the file of a flag, if there was one.
func unwritten(flag string, err error) error {
	if err == nil {
		return nil
	}
	return failure{fmt.Errorf("could not write %s %w", flag, err)}
}

// interrupted sorts an error from reading input, which is the input's fault
// unless the user cancelled.
func interrupted(err error) error {
	if errors.Is(err, context.Canceled) {
		return failure{err}
	}
	return err
}

// statusOf names the way in which a job failed, for a report's key "status".
func statusOf(err error) string {
	switch {
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case errors.Is(err, mr.ErrOutOfMemory):
		return "out_of_memory"
	}
	return "failed"
}
