// Package driver is the contract between Weir and its back ends.
//
// A back end does what it is told and keeps no account of ordering or
// ownership: internal/core does that, once, for all of them. Every method is
// safe from any goroutine. A method that fails has changed nothing, and one
// that gives something back succeeds on a lost device.
package driver

import (
	"time"

	"github.com/weir/weir/internal/errs"
)

// Handles, as the back end knows them.
type (
	// Stream is a queue of work. Its value may be reused once it is destroyed.
	Stream uintptr
	// Event is a point in a stream.
	Event uintptr
	// Module is loaded PTX.
	Module uintptr
	// Function is a kernel in a module.
	Function uintptr
	// Graph is captured work, ready to launch.
	Graph uintptr
	// Pool is a memory pool of the driver's own.
	Pool uintptr
)

// The default streams. Handle 0 is never used: its meaning is a compile-time choice.
const (
	Legacy    Stream = 1
	PerThread Stream = 2
)

// Kind is a kind of memory.
type Kind uint8

// The kinds of memory.
const (
	Device Kind = iota
	Managed
	Pinned
	Host
)

// Info describes a device.
type Info struct {
	Name            string
	Model           string
	TotalBytes      int
	Multiprocessors int
	Major, Minor    int
	DriverVersion   int
}

// Grid is the shape of a launch.
type Grid struct {
	Blocks, Threads [3]uint32
	SharedBytes     uint32
}

// Backend is what every device can do.
type Backend interface {
	Info() Info
	Memory() (free, total int, err error)
	Alloc(k Kind, size int) (uint64, error)
	Free(k Kind, addr uint64, size int) error

	// PageSize is the unit of Reserve, and what Map and Unmap act on.
	PageSize() (int, error)
	Reserve(size int) (uint64, error)
	Unreserve(addr uint64, size int) error
	Map(addr uint64, pageSize int) error
	Unmap(addr uint64, pageSize int) error

	Copy(dst, src uint64, size int, s Stream) error
	// Set stores count copies of value's low width bytes; width is 1, 2 or 4.
	Set(dst uint64, value uint32, width, count int, s Stream) error
	Close() error
}

// GPU is a back end that queues its work. Any other does it at once, in the caller.
type GPU interface {
	Backend

	// Driver is equal for two devices whose streams can wait on each other's events.
	Driver() any
	// Calls counts the driver calls made so far.
	Calls() uint64
	// Lost returns the fault that ended the device, or nil.
	Lost() *errs.LostError
	// Hold runs fn with the thread locked and the device current, which makes
	// the calls inside it cheaper.
	Hold(fn func() error) error
	// Lend is Hold for foreign code, which may change the current context.
	Lend(fn func() error) error

	NewStream(blocking bool, priority int) (Stream, error)
	DestroyStream(s Stream) error
	// StreamID fails with errs.ErrWrongDevice if s is of another context.
	StreamID(s Stream) (uint64, error)

	NewEvent(timed bool) (Event, error)
	DestroyEvent(e Event) error
	Record(e Event, s Stream) error
	Query(e Event) (passed bool, err error)
	Wait(s Stream, e Event) error
	Elapsed(from, to Event) (time.Duration, error)

	LoadModule(ptx string) (Module, error)
	UnloadModule(m Module) error
	Function(m Module, name string) (Function, error)
	// Launch copies params, in which argument i starts at offsets[i].
	Launch(f Function, g Grid, s Stream, params []byte, offsets []int) error

	Capturing(s Stream) (bool, error)
	BeginCapture(s Stream) error
	// EndCapture leaves s out of capture even when it fails.
	EndCapture(s Stream) (Graph, error)
	LaunchGraph(g Graph, s Stream) error
	DestroyGraph(g Graph) error

	Prefetch(addr uint64, size int, s Stream) error

	NewPool(releaseThreshold uint64) (Pool, error)
	DefaultPool() (Pool, error)
	DestroyPool(p Pool) error
	PoolState(p Pool) (reserved int, releaseThreshold uint64, err error)
	TrimPool(p Pool, keep int) error
	AllocAsync(p Pool, size int, s Stream) (uint64, error)
	FreeAsync(addr uint64, s Stream) error
}
