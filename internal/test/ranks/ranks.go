// Package ranks runs a test's body on several ranks: goroutines, or with the
// build tag mpi, processes. Write the body once, as a function of one rank:
//
//	func sums(t testing.TB, c comm.Comm) {
//		v := []float64{1}
//		require.NoError(t, c.Sum(t.Context(), v))
//		require.Equal(t, float64(c.Size()), v[0])
//	}
//
//	func TestSums(t *testing.T) { ranks.Run(t, 4, sums) }
//
// and, in a file with the build tag mpi and under a name that holds "MPI", which
// is what "make mpi" runs:
//
//	func TestMPISums(t *testing.T) { ranks.MPI(t, 4, sums) }
//
// A body that is to work both ways keeps to these rules:
//
//   - It uses the t that it is given, and t.Context(), which ends when another rank
//     fails, so that no rank is left waiting.
//   - It shares no variables between ranks. To compare their results it gathers them,
//     and for a serial reference each rank computes its own on comm.Self.
//   - It opens its own devices and resources. Its cleanups run before c is closed.
//   - It starts no subtests and does not skip. Both belong outside Run and MPI.
//
// Starting mpirun takes about half a second, so put several checks in one job, each
// on a Duplicate if it may break its communicator. Job is for a test that starts
// MPI itself or expects the job to fail, and Command runs any program under mpirun.
package ranks

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/comm"
)

// limit is when ranks that wait for each other are given up on.
const limit = 5 * time.Minute

// Run calls fn on n in-process ranks and waits for them.
//
// Each rank has a testing.TB of its own. Its messages name the rank, its cleanups
// run when that rank ends, and c is closed after them. FailNow, and so require,
// ends the rank and cancels the Context of the others. A test that may skip does
// so before Run.
func Run(t testing.TB, n int, fn func(t testing.TB, c comm.Comm)) {
	t.Helper()
	world, err := comm.InProcess(n)
	require.NoError(t, err)
	run(t, world, fn)
}

// run calls fn on the ranks that live in this process.
func run(t testing.TB, local []comm.Comm, fn func(testing.TB, comm.Comm)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var wg sync.WaitGroup
	for _, c := range local {
		r := &rank{TB: t, prefix: fmt.Sprintf("rank %d: ", c.Rank()), ctx: ctx, cancel: cancel}
		r.Cleanup(func() { require.NoError(r, c.Close()) })
		wg.Go(func() {
			defer r.clean()
			fn(r, c)
		})
	}
	wg.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// rank is the testing.TB of one rank.
type rank struct {
	testing.TB
	prefix string
	ctx    context.Context
	cancel func()

	mu       sync.Mutex
	cleanups []func()
}

func (r *rank) Context() context.Context { return r.ctx }

func (r *rank) Cleanup(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, fn)
}

// clean defers the cleanups, so that one that fails does not stop the rest.
func (r *rank) clean() {
	r.mu.Lock()
	cleanups := r.cleanups
	r.cleanups = nil
	r.mu.Unlock()
	if len(cleanups) > 0 {
		defer r.clean() // those that the cleanups add
	}
	for _, fn := range cleanups {
		defer fn()
	}
}

func (r *rank) FailNow() {
	r.Fail()
	r.cancel()
	runtime.Goexit()
}

func (r *rank) Logf(format string, args ...any) {
	r.Helper()
	r.TB.Log(r.prefix + fmt.Sprintf(format, args...))
}

func (r *rank) Log(args ...any) {
	r.Helper()
	r.Logf("%s", fmt.Sprintln(args...))
}

func (r *rank) Errorf(format string, args ...any) {
	r.Helper()
	r.Logf(format, args...)
	r.Fail()
}

func (r *rank) Error(args ...any) {
	r.Helper()
	r.Log(args...)
	r.Fail()
}

func (r *rank) Fatalf(format string, args ...any) {
	r.Helper()
	r.Logf(format, args...)
	r.FailNow()
}

func (r *rank) Fatal(args ...any) {
	r.Helper()
	r.Log(args...)
	r.FailNow()
}
