//go:build linux

package foreign

import (
	"errors"
	"strconv"
	"strings"

	"github.com/weir/weir/device"
	"github.com/weir/weir/stream"
)

// CUDA's special streams. NULL is taken for the legacy one, as PyTorch and CuPy mean it.
const legacyStream, perThreadStream = 1, 2

// OnStream calls fn with the stream of d that a CUstream stands for. On the host all are one.
//
// The stream is borrowed for the call alone, since its owner may destroy it at any time afterwards, and the
// driver may then give its handle to another. Closing the wrapper records the event that orders fn's work.
func OnStream(d *device.Device, raw uintptr, fn func(*stream.Stream) error) error {
	switch {
	case raw <= legacyStream || d.Info().Host:
		return fn(stream.Default(d))
	case raw == perThreadStream:
		return stream.PerThread(d, fn)
	}
	s, err := stream.Borrow(d, raw)
	if err != nil {
		return err
	}
	return errors.Join(fn(s), s.Close())
}

// Ordinal is the N of a GPU that is named cuda:N, and 0 for the host.
func Ordinal(d *device.Device) int {
	_, number, _ := strings.Cut(d.Info().Name, ":")
	n, _ := strconv.Atoi(number)
	return n
}

// OpenCard opens cuda:N or, if there is no card at all, the host, with the reason in its Note.
func OpenCard(ordinal int) (*device.Device, error) {
	if _, err := device.List(); err != nil {
		return device.Open("auto")
	}
	return device.Open("cuda:" + strconv.Itoa(ordinal))
}
