// Package errs holds the classes of error that all of Weir shares.
package errs

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
)

// The classes of error. The public packages export and document them.
var (
	ErrNoDevice    = errors.New("no device")
	ErrLost        = errors.New("device lost")
	ErrClosed      = errors.New("closed")
	ErrInUse       = errors.New("still in use")
	ErrWrongDevice = errors.New("wrong device")
	ErrWrongThread = errors.New("wrong thread")
	ErrUnsupported = errors.ErrUnsupported
	ErrCapturing   = errors.New("stream is capturing")
	ErrInvalid     = errors.New("invalid argument")
	ErrOutOfMemory = errors.New("out of memory")
)

// Invalid returns an ErrInvalid with its cause.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Also is errors.Join for a call's error and that of its clean-up. It wraps only when there are both.
func Also(err, cleanup error) error {
	if err == nil || cleanup == nil {
		return cmp.Or(err, cleanup)
	}
	return errors.Join(err, cleanup)
}

// Missing reports whether an argument is nil, or a nil pointer in an interface,
// which is what a constructor that failed leaves behind.
func Missing(arg any) bool {
	v := reflect.ValueOf(arg)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// LostError is a sticky fault. A device has at most one.
type LostError struct {
	Cause   error
	culprit atomic.Pointer[string]
}

// Blame names the work that caused the fault. The first name stands.
func (e *LostError) Blame(work string) { e.culprit.CompareAndSwap(nil, &work) }

func (e *LostError) Error() string {
	if work := e.culprit.Load(); work != nil {
		return fmt.Sprintf("device lost: %s caused a fault (%v)", *work, e.Cause)
	}
	return fmt.Sprintf("device lost: earlier work caused a fault, which this call only found (%v); "+
		"set WEIR_SYNC=1 or call Device.SetSynchronous to name the launch", e.Cause)
}

// Is makes the error an ErrLost.
func (e *LostError) Is(target error) bool { return target == ErrLost }

// UnlessLost drops an ErrLost. Code that gives things back uses it: on a lost
// device no work runs any more, so there is nothing left to wait for.
func UnlessLost(err error) error {
	if errors.Is(err, ErrLost) {
		return nil
	}
	return err
}
