//go:build linux && cgo

package main

import (
	"errors"
	"fmt"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
)

const (
	rcOK               code = 0
	rcBadParameters    code = 1
	rcUnknown          code = 2
	rcBadTarget        code = 3
	rcBadBlockSize     code = 4
	rcCUDAFailure      code = 5
	rcNoMemory         code = 7
	rcIOError          code = 8
	rcBadMode          code = 9
	rcBadConfiguration code = 12
	rcNotImplemented   code = 13
	rcInternal         code = 15
)

// Programs compare the texts of codes 0, 1, 12 and 15 with AmgX's.
var codeTexts = [...]string{
	"No error.", "Incorrect parameters for amgx call.", "An error of no known kind.", "The device cannot do this.",
	"The block size is not supported.", "The device has failed.", "Thrust has failed.", "Out of memory.",
	"A file could not be read or written.", "Unknown mode, matrix, vector or solver.", "The core could not start.",
	"A plugin could not start.", "Incorrect amgx configuration provided.", "Not implemented.", "No licence was found.",
	"Internal error.",
}

// A code is an error, so that errors.Is finds it in a failure, on any rank.
func (c code) Error() string {
	if c < 0 || int(c) >= len(codeTexts) {
		return "Unknown return code."
	}
	return codeTexts[c]
}

// failure is an error with the code that it is to have.
type failure struct {
	error
	code code
}

func (f failure) Unwrap() []error { return []error{f.code, f.error} }

func (c code) errorf(format string, args ...any) error {
	return failure{fmt.Errorf(format, args...), c}
}

// wrap gives err this code, unless it is nil.
func (c code) wrap(err error) error {
	if err == nil {
		return nil
	}
	return failure{err, c}
}

func invalidf(format string, args ...any) error { return rcBadParameters.errorf(format, args...) }

var ownCodes = []code{rcBadParameters, rcBadBlockSize, rcIOError, rcBadMode, rcBadConfiguration, rcNotImplemented}

// classes gives the codes of Weir's errors. The first that matches counts.
var classes = []struct {
	err  error
	code code
}{
	{foreign.ErrPanic, rcInternal},
	{mr.ErrOutOfMemory, rcNoMemory},
	{device.ErrLost, rcCUDAFailure},
	{device.ErrUnsupported, rcBadTarget},
	{device.ErrInvalid, rcBadParameters},
	{device.ErrNoDevice, rcBadParameters},
	{device.ErrWrongDevice, rcBadParameters},
}

func codeOf(err error) code {
	for _, c := range ownCodes {
		if errors.Is(err, c) {
			return c
		}
	}
	for _, class := range classes {
		if errors.Is(err, class.err) {
			return class.code
		}
	}
	return rcUnknown
}

// errorKinds is all that codeOf looks for, which must therefore cross between ranks.
func errorKinds() (kinds []error) {
	for _, c := range ownCodes {
		kinds = append(kinds, c)
	}
	for _, class := range classes {
		kinds = append(kinds, class.err)
	}
	return kinds
}
