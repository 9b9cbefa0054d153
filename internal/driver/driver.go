// Package driver is the contract between Weir and its back ends.
//
// A back end does what it is told and keeps no account of ordering or
// ownership: internal/core does that, once, for all of them. Every method is
// safe from any goroutine. A method that fails has changed nothing, and one
// that gives something back succeeds on a lost device.
//
// Free, Map and Unmap may wait for all the work on the device, a stalled
// stream's included, so their callers hold no lock that others need.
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
	// Module is loaded code.
	Module uintptr
	// Function is a kernel in a module.
	Function uintptr
	// Graph is recorded work, ready to launch.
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
	SharedBytes     int // the most that a block can have
	UUID            string
	PCIAddress      string
}

// Grid is the shape of a launch.
type Grid struct {
	Blocks, Threads [3]uint32
	SharedBytes     uint32
}

// Copy2D is a copy of Height rows of Width bytes. A pitch is the bytes from the
// start of one row to the start of the next, and is at least Width.
type Copy2D struct {
	Dst, Src           uint64
	DstPitch, SrcPitch int
	Width, Height      int
	Pinned             bool // both sides are known to be; a back end recognises only its own pinned memory
}

// Advice says how managed memory will be used.
type Advice uint8

// The kinds of advice. They add up, but for the two preferences.
const (
	NoAdvice         Advice = iota // withdraws all earlier advice
	ReadMostly                     // each reader may keep a copy
	PreferDevice                   // it stays on the device where it can
	PreferHost                     // it stays on the host where it can
	AccessedByDevice               // the device keeps it mapped wherever it is
)

// Allocation is what the driver knows of the memory at an address.
type Allocation struct {
	Kind       Kind
	Start      uint64 // of a reservation, for mapped pages
	Size       int
	Ordinal    int  // of the device that it was made on
	Local      bool // that is the device which was asked
	Exportable bool // to other processes
}

// IPCHandle names memory or an event to another process.
type IPCHandle [64]byte

// Node is a step of a graph: a launch or, with no Function, a copy.
type Node struct {
	Function Function
	Grid     Grid
	Params   []byte
	Offsets  []int

	Dst, Src uint64
	Size     int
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
	// Map puts memory behind all the pages of a range, or none of them.
	Map(addr uint64, size, pageSize int) error
	// Unmap takes any run of mapped pages, whichever calls mapped them.
	Unmap(addr uint64, size, pageSize int) error

	Copy(dst, src uint64, size int, s Stream) error
	Copy2D(c Copy2D, s Stream) error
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

	// Set stores count copies of value's low width bytes; width is 1, 2 or 4.
	Set(dst uint64, value uint32, width, count int, s Stream) error
	// Set2D is Set for height rows, which start pitch bytes apart.
	Set2D(dst uint64, pitch int, value uint32, width, count, height int, s Stream) error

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

	// LoadModule takes PTX, or a cubin or fatbin whose bounds have been checked.
	LoadModule(image string) (Module, error)
	UnloadModule(m Module) error
	Function(m Module, name string) (Function, error)
	// Variable finds a __device__ or __constant__ variable. Its size is zero if there is none.
	Variable(m Module, name string) (addr uint64, size int, err error)
	// AllowShared lets f's launches have all the shared memory that the card can
	// give, and returns how much of that may be dynamic.
	AllowShared(f Function) (dynamicBytes int, err error)
	// Occupancy returns the block size that keeps most of f's threads resident,
	// and the fewest blocks that fill the card.
	Occupancy(f Function, sharedBytes int) (threads, blocks int, err error)
	// Launch copies params, in which argument i starts at offsets[i].
	Launch(f Function, g Grid, s Stream, params []byte, offsets []int) error

	Capturing(s Stream) (bool, error)
	BeginCapture(s Stream) error
	// EndCapture leaves s out of capture even when it fails.
	EndCapture(s Stream) (Graph, error)
	// NewGraph builds a graph that runs its nodes in turn. It captures nothing.
	NewGraph(chain []Node) (Graph, error)
	LaunchGraph(g Graph, s Stream) error
	DestroyGraph(g Graph) error

	// Locate fails with errs.ErrInvalid if the driver has no memory at addr.
	Locate(addr uint64) (Allocation, error)
	// Prefetch and Advise do nothing on a card that cannot take the hint.
	Prefetch(addr uint64, size int, toHost bool, s Stream) error
	Advise(addr uint64, size int, a Advice) error

	// A peer is a device with the same Driver.
	CanAccessPeer(peer GPU) (bool, error)
	// EnablePeerAccess lets kernels use all of the peer's memory, present and future.
	EnablePeerAccess(peer GPU) error
	// CopyPeer is Copy for memory of any peers, whether or not access is enabled.
	CopyPeer(dst uint64, to GPU, src uint64, from GPU, size int, s Stream) error

	// ExportMemory takes the start of an Exportable allocation.
	ExportMemory(addr uint64) (IPCHandle, error)
	// ImportMemory counts the imports of one handle, and CloseImport undoes one of them.
	ImportMemory(h IPCHandle) (uint64, error)
	CloseImport(addr uint64) error
	// NewSharedEvent makes an event that other processes can import. Each destroys its own.
	NewSharedEvent() (Event, IPCHandle, error)
	ImportEvent(h IPCHandle) (Event, error)

	NewPool(releaseThreshold uint64) (Pool, error)
	DefaultPool() (Pool, error)
	DestroyPool(p Pool) error
	PoolState(p Pool) (reserved int, releaseThreshold uint64, err error)
	TrimPool(p Pool, keep int) error
	AllocAsync(p Pool, size int, s Stream) (uint64, error)
	FreeAsync(addr uint64, s Stream) error
}
