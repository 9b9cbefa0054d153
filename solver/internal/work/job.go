// Package work holds what every stage of the solver needs while it runs:
// memory from the instance's resources, threads, and a place for the first error.
//
// Errors are sticky, as in bufio.Writer. Once an allocation or a kernel has
// failed, the later ones do nothing and return zero values, so an algorithm
// reads as it does on paper. It need only ask Failed before it indexes a slice
// that it has just allocated or filled, or acts on a number that it has just read.
package work

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/weir/weir/mr"
	"github.com/weir/weir/stream"
)

// Job is the state of one instance's current call. One goroutine uses it at a time.
type Job struct {
	// Stream carries the work. Host memory is allocated and freed on HostStream,
	// which on a GPU is an idle one, since no queued work ever touches it.
	Stream, HostStream *stream.Stream
	// Device, Pinned and Host supply memory for kernels, for what passes between
	// them and the host, and for set-up.
	Device, Pinned, Host mr.Resource
	// Unified says that Host is Device.
	Unified bool
	Team    Team

	ctx        context.Context
	err        error
	live, peak atomic.Int64 // bytes; read from any goroutine
}

// Begin starts a call whose waits end with ctx.
func (j *Job) Begin(ctx context.Context) { j.ctx, j.err = ctx, nil }

// End stops the call's threads and returns its first error.
func (j *Job) End() error {
	j.Team.Stop()
	err := j.err
	j.ctx, j.err = nil, nil
	return err
}

// Context is the context given to Begin.
func (j *Job) Context() context.Context { return j.ctx }

// Fail records err, if it is the first.
func (j *Job) Fail(err error) {
	if j.err == nil {
		j.err = err
	}
}

// Err is the first error since Begin.
func (j *Job) Err() error { return j.err }

// Failed reports whether there has been an error since Begin.
func (j *Job) Failed() bool { return j.err != nil }

// Try runs fn and returns its error instead of keeping it. If the job has
// already failed, it returns nil and the job stays failed.
func (j *Job) Try(fn func()) error {
	if j.Failed() {
		return nil
	}
	fn()
	err := j.err
	j.err = nil
	return err
}

// Nest is Try under another context.
func (j *Job) Nest(ctx context.Context, fn func()) error {
	outer := j.ctx
	defer func() { j.ctx = outer }()
	j.ctx = ctx
	return j.Try(fn)
}

// CheckEntries fails the job if 32-bit offsets cannot count so many entries.
func (j *Job) CheckEntries(n int) {
	if n > math.MaxInt32 {
		j.Fail(fmt.Errorf("set-up needs a matrix of %d entries, and the limit is %d", n, math.MaxInt32))
	}
}

// Bytes is what the job's scopes hold now, and the most they have held.
func (j *Job) Bytes() (live, peak int) { return int(j.live.Load()), int(j.peak.Load()) }

// For calls fn over [0, n) in chunks, on up to Team.Size threads. No two calls
// at a time have the same worker number. Once the job's context has ended it
// leaves out the remaining chunks, and the job has failed.
func (j *Job) For(n int, fn func(worker, lo, hi int)) { j.Split(n, 8, fn) }

// Split is For, for items that each cost about as much as so many matrix entries.
func (j *Job) Split(n, cost int, fn func(worker, lo, hi int)) {
	if j.Failed() {
		return
	}
	j.Team.Run(n, cost, taskFunc(func(worker, lo, hi int) {
		if j.ctx.Err() == nil {
			fn(worker, lo, hi)
		}
	}))
	j.Fail(j.ctx.Err())
}

// Poll is Failed for the i-th turn of a long serial loop. Now and then it looks for a cancellation.
func (j *Job) Poll(i int) bool {
	if i%(1<<12) == 0 {
		j.Fail(j.ctx.Err())
	}
	return j.Failed()
}

type taskFunc func(worker, lo, hi int)

func (f taskFunc) Do(worker, _, lo, hi int) { f(worker, lo, hi) }
