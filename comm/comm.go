// Package comm connects the ranks that share a solve.
//
// A serial solve is the one-rank case of a distributed one: the solver talks to
// a Comm either way. [Self] has no peers, [InProcess] joins goroutines, and
// package comm/mpi joins processes.
//
// # Failure
//
// No rank is left waiting for one that has failed. Inside [Comm.Together], an
// error on any rank, cancellation included, becomes a [RankError] on all of them
// and the communicator stays usable. Barrier, Duplicate and Split always behave
// so. Any other operation that fails outside Together leaves the ranks out of
// step, and so breaks the communicator on every rank: see [ErrBroken].
//
// A rank that is waiting when its context's deadline passes gives the others half
// a second more, since they may only be busy. After that the communicator is
// broken, with an error that names the operation and the rank that did not arrive:
// the first, along the chain of ranks that wait for each other, to stay silent so long.
package comm

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/comm/internal/seal"
	"github.com/weir/weir/internal/errs"
)

// ErrBroken is matched by the error that puts a communicator beyond use, and
// every later call but Close returns that error again. The communicators it
// was made from, and those made from it, are not affected.
var ErrBroken = errors.New("comm: communicator is broken")

var errClosed = fmt.Errorf("comm: communicator is %w", errs.ErrClosed)

// Comm is a group of ranks. Methods that take a context, Exchange aside, are
// collective: every rank must call them, in the same order and with the same
// lengths. Only Weir's own packages implement it.
//
// A Comm runs one operation at a time; goroutines that communicate at once each
// need a Duplicate. Rank, Size, Traffic and Close may be called at any time. No
// method keeps a buffer after it returns, and after an error the contents of those
// it was to fill are undefined.
type Comm interface {
	// Rank is the caller's place in the group, from 0.
	Rank() int
	// Size is the number of ranks.
	Size() int
	// Duplicate returns a communicator of the same ranks with its own traffic
	// and its own lifetime. The caller closes it.
	Duplicate(ctx context.Context) (Comm, error)
	// Split is Duplicate for the ranks that gave the same color, ordered by key
	// and then by their rank here. A negative color gives nil, nil.
	Split(ctx context.Context, color, key int) (Comm, error)
	// Barrier returns once every rank has called it.
	Barrier(ctx context.Context) error
	// Sum replaces each element of v by its sum over the ranks. The order of the
	// additions depends on Size alone, so every rank and every run gets the same bits.
	Sum(ctx context.Context, v []float64) error
	// Max replaces each element of v by its maximum over the ranks. NaN wins.
	Max(ctx context.Context, v []float64) error
	// Gather fills all, on every rank, with each rank's mine in order of rank.
	// len(all) must be Size()*len(mine).
	Gather(ctx context.Context, mine, all []byte) error
	// AllToAll cuts send and receive, which must not overlap, into Size() equal
	// pieces. Piece j of rank i's send becomes piece i of rank j's receive.
	AllToAll(ctx context.Context, send, receive []byte) error
	// Exchange starts the sends and receives, calls meanwhile if it is not nil,
	// and returns when the receives are filled and the send buffers are free again.
	// meanwhile may read the send buffers, but not use the communicator.
	//
	// Only the ranks named take part, and a rank may name itself. Messages between
	// two ranks are matched in order. They may be empty, and a receive whose length
	// is not that of its send is an error.
	Exchange(ctx context.Context, sends, receives []Message, meanwhile func() error) error
	// Together runs fn on every rank, and succeeds on all of them or on none.
	//
	// If fn, or an operation of this communicator inside it, fails on any rank,
	// the others' operations on this communicator return instead of waiting, and
	// Together returns a *RankError that names the rank where the failure began.
	// If several fail at once, all ranks name the same one, unless some rank takes
	// over half a second to notice. On the other ranks the error has the same text,
	// and matches by errors.Is those of kinds, context.Canceled and
	// context.DeadlineExceeded that the original matched. Every rank must pass the
	// same kinds.
	//
	// A Together inside another is part of it: if it fails, so does the outer one.
	// On a communicator of one rank, Together returns fn's error as it is.
	Together(ctx context.Context, fn func() error, kinds ...error) error
	// Traffic is what this rank has sent on this communicator so far.
	Traffic() Traffic
	// Close releases this communicator and none of those made from it. It is
	// idempotent and not collective. A rank that goes on to wait for this one gets ErrBroken,
	// and later calls here get device.ErrClosed.
	Close() error

	seal.Sealed
}

// Message is a buffer, and the rank that it goes to or is filled by.
type Message struct {
	Rank int
	Data []byte
}

// Traffic counts the calls of one rank.
type Traffic struct {
	// Messages and Bytes count the sends given to Exchange.
	Messages, Bytes int64
	// Reductions counts collective calls of every kind, Together included.
	Reductions int64
}

// RankError is a failure that all ranks share, and the rank where it began.
type RankError struct {
	Rank int
	Err  error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }

// Unwrap returns Err.
func (e *RankError) Unwrap() error { return e.Err }
