// Package mpi makes communicators of processes, on MPI.
//
// It needs cgo, an MPI 3 library and the build tag mpi. The library is the one that
// pkg-config knows as "mpi" or, with the tag mpicc too, that of the compiler wrapper
// in $CC. Without the tag mpi it builds anywhere, and [Open] returns [ErrUnavailable].
//
// Weir keeps nothing of the caller's. A communicator is duplicated, the duplicate
// alone is used and freed, and MPI is finalised only if Weir initialised it. If the
// program finalises MPI first, every Close still succeeds, and asks MPI nothing
// but MPI_Finalized. No thread calls MPI in the background, and errors that MPI
// raises come back as an [*Error].
//
// Buffers may be any memory that the host can read, Go's or not, pinned or not.
// MPI sees only copies of them, which is what lets a call return at its deadline.
package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/internal/errs"
)

var (
	// ErrUnavailable is returned by Open in a program built without MPI.
	ErrUnavailable = errors.New("mpi: this program was built without MPI: build it with cgo and -tags mpi")
	// ErrThreadLevel means that MPI's thread level forbids what was asked.
	ErrThreadLevel = errors.New("mpi: thread level too low")
	// ErrFinalized means that MPI has been finalised, which cannot be undone.
	ErrFinalized = errors.New("mpi: MPI has been finalised")

	errClosed = fmt.Errorf("mpi: the Runtime is %w", errs.ErrClosed)
)

// Error is the failure of a call to MPI.
type Error struct {
	Call string // such as "MPI_Isend"
	Code int    // as the call returned it
	Text string // from MPI_Error_string
}

func (e *Error) Error() string { return fmt.Sprintf("mpi: %s: %s", e.Call, e.Text) }

// Threads is a level of thread support.
type Threads int

const (
	// Single is Funneled, but also accepts what plain MPI_Init gives. The standard then allows the
	// process one thread and Go has several, which Open MPI and MPICH bear if no other calls them.
	Single Threads = iota - 2
	// Funneled lets only the thread that initialised MPI call it. If that was
	// Weir, it passes its calls to that thread, which is slower. If it was the
	// program, Weir must be called on that thread (see runtime.LockOSThread), and
	// a call on any other returns ErrThreadLevel and changes nothing.
	Funneled
	// Serialized lets any goroutine use Weir, which makes one MPI call at a time.
	// The program must make none of its own meanwhile.
	Serialized
	// Multiple also lets the program call MPI at any time.
	Multiple
)

// Options configures Open.
type Options struct {
	// Threads is the least level that will do. The default is Serialized.
	Threads Threads
}

// Launched reports whether mpirun, mpiexec or srun started this process as a rank
// of a job. It reads only the environment, and works without the build tag.
func Launched() bool {
	return slices.ContainsFunc([]string{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
		func(name string) bool { return os.Getenv(name) != "" })
}

// Exit is os.Exit by way of C's exit, whose handlers Go does not otherwise run. From version 4.1
// on, MPICH takes leave of its launcher in one. Without that, the launcher takes the first
// rank to end for one that has crashed, and kills the others.
func Exit(code int) { exit(code) }

// Runtime is a hold on this process's MPI library. It is safe for concurrent use.
type Runtime struct{ session session }

// session is the part of a Runtime that needs the library.
type session interface {
	world(ctx context.Context) (comm.Comm, error)
	fromFortran(ctx context.Context, handle int32) (comm.Comm, error)
	processorName() (processorName, error)
	close() error
}

type processorName [256]byte

// Open initialises MPI, or joins a program that already has. It returns
// ErrThreadLevel if MPI provides less than o.Threads. Initialising waits for the
// whole job, and MPI offers no way to interrupt it.
func Open(o Options) (*Runtime, error) {
	if o.Threads < Single || o.Threads > Multiple {
		return nil, fmt.Errorf("mpi: Options.Threads is %d, not Single, Funneled, Serialized or Multiple", o.Threads)
	}
	s, err := open(o.Threads)
	if err != nil {
		return nil, err
	}
	return &Runtime{s}, nil
}

// World returns a new communicator of the ranks of MPI_COMM_WORLD, all of which must call it.
// It fails if the job was started by the launcher of another MPI library.
func (r *Runtime) World(ctx context.Context) (comm.Comm, error) {
	if r == nil || r.session == nil {
		return nil, errClosed
	}
	return r.session.world(ctx)
}

// FromFortran returns a new communicator of the ranks of the caller's, all of which
// must call it. The handle is what MPI_Comm_c2f returns. The caller's communicator
// stays its own, to use or to free as soon as FromFortran has succeeded.
func (r *Runtime) FromFortran(ctx context.Context, handle int32) (comm.Comm, error) {
	if r == nil || r.session == nil {
		return nil, errClosed
	}
	return r.session.fromFortran(ctx, handle)
}

// NodeRank returns the caller's place, from 0, among the ranks of c that run on
// its machine: the usual way to choose a GPU. Every rank of c must call it.
func (r *Runtime) NodeRank(ctx context.Context, c comm.Comm) (int, error) {
	switch {
	case r == nil || r.session == nil:
		return 0, errClosed
	case c == nil:
		return 0, errors.New("mpi: NodeRank was given a nil communicator")
	}
	place := 0
	err := c.Together(ctx, func() error {
		mine, err := r.session.processorName()
		if err != nil {
			return err
		}
		all := make([]byte, len(mine)*c.Size())
		if err := c.Gather(ctx, mine[:], all); err != nil {
			return err
		}
		for name := range slices.Chunk(all[:len(mine)*c.Rank()], len(mine)) {
			if processorName(name) == mine {
				place++
			}
		}
		return nil
	})
	return place, err
}

// Close closes the communicators of several ranks that came from r, directly or
// not. (Those of one rank hold nothing of MPI's.) If the program initialised MPI, the
// last Close waits up to a second for the other ranks' so as to free the duplicates,
// and leaves any that are still in use to a later Runtime or to MPI_Finalize. If Weir
// initialised MPI, closing the last Runtime finalises it, which waits for the whole job.
//
// That would never end if a rank that missed a deadline is stuck. So unless such a
// rank has been heard from since, Close leaves MPI unfinalised and returns an error
// that matches comm.ErrBroken. The process should then exit, on which the launcher
// ends the job. Close is idempotent.
func (r *Runtime) Close() error {
	if r == nil || r.session == nil {
		return nil
	}
	return r.session.close()
}
