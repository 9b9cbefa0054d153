package core

import "github.com/weir/weir/internal/driver"

// Observer is the race detector's view of what never reaches the driver: the
// blocks that suballocators hand out, and the host's own accesses. Its methods
// are called under locks, and must not call back into Weir.
//
// Allocated, Freed and Reserved each replace what was known of their range, so
// a suballocator over another needs no more than that.
type Observer interface {
	// Stream returns a token for the stream that a live handle means on the
	// calling thread. The token stays good after the stream is destroyed.
	Stream(handle driver.Stream) any
	// Reserved says that a suballocator has taken a range, and lent none of it.
	Reserved(addr uint64, size int)
	// Allocated says that a range is now one live block, with nothing written.
	Allocated(addr uint64, size int)
	// Revived is Allocated for a freed block whose bytes keep their values.
	Revived(addr uint64, size int)
	// Returned says that a range is going back upstream, which may divide it anew without a word.
	Returned(addr uint64, size int)
	// Freed says that a block is dead. Every use of it must come before what
	// the host has seen, or before the work so far on one of the streams.
	Freed(addr uint64, size int, streams []any)
	// HostAccess says that the host reads or writes pinned or managed memory now.
	HostAccess(addr uint64, size int, write bool)
	// Bounds gives the bytes that the next kernel launched on a stream may reach
	// through those of its arguments that have a length.
	Bounds(stream any, args []Range)
	// Declared says that another library has just queued work on a stream that reads and writes these bytes.
	Declared(stream any, reads, writes []Range)
}

// Range is Size bytes from Addr.
type Range struct {
	Addr uint64
	Size int
}

// Observer returns the device's race detector, or nil if it has none.
func (d *Device) Observer() Observer { return d.observer }

// Tokens returns the Observer's tokens for the streams whose order s stands for.
func (s *Stream) Tokens() []any {
	if s.kind != joined {
		return []any{s.token}
	}
	tokens := make([]any, len(s.parts))
	for i, m := range s.parts {
		tokens[i] = m.stream.token
	}
	return tokens
}

func (d *Device) observeHost(addr uint64, size int, write bool) {
	if d.observer != nil {
		d.observer.HostAccess(addr, size, write)
	}
}
