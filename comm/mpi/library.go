//go:build mpi && cgo

package mpi

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/comm"
)

const (
	// farewell is how long the last Close waits for the other ranks to close theirs,
	// when it is not about to finalise MPI.
	farewell = time.Second
	forever  = time.Duration(math.MaxInt64)
)

// lib is MPI itself, of which a process has one.
var lib library

type library struct {
	// life is held to open and close sessions, and is taken before mu.
	life     sync.Mutex
	sessions int

	// mu is held for every call to MPI. It guards all below, and the networks' state.
	mu sync.Mutex
	// home is the thread on which Weir initialised MPI, and so must finalise it.
	// It is nil if the program did.
	home     *thread
	provided level
	networks []*network // those whose duplicate is not yet freed
	// stranded is set once a duplication has been given up half way.
	stranded bool
}

// thread runs functions on one OS thread.
type thread struct {
	work   chan func() error
	result chan error
}

func startThread() *thread {
	t := &thread{make(chan func() error), make(chan error)}
	go func() {
		runtime.LockOSThread()
		for fn := range t.work {
			t.result <- fn()
		}
	}()
	return t
}

func (t *thread) run(fn func() error) error {
	t.work <- fn
	return <-t.result
}

// call runs fn where the thread level lets it call MPI.
func (l *library) call(fn func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.callLocked(fn)
}

func (l *library) callLocked(fn func() error) error {
	if l.home != nil && l.provided < Serialized.level() {
		return l.home.run(fn)
	}
	return fn()
}

// acquire counts one more session, initialising MPI if nobody has.
func (l *library) acquire(wanted level) error {
	l.life.Lock()
	defer l.life.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	running := false
	err := l.callLocked(func() (err error) {
		running, l.provided, err = query()
		return err
	})
	if err != nil {
		return err
	}
	if !running {
		l.home = startThread()
		err = l.home.run(func() (err error) {
			l.provided, err = initialize(wanted)
			return err
		})
		if err != nil {
			l.stopHome()
			return err
		}
	}
	if l.provided < wanted {
		err := fmt.Errorf("%w: %v is needed, but MPI runs at %v", ErrThreadLevel, wanted, l.provided)
		if !running {
			err = errors.Join(err, l.home.run(finalize))
			l.stopHome()
		}
		return err
	}
	if err := l.callLocked(allowed); err != nil {
		return err
	}
	l.sessions++
	return nil
}

func (l *library) stopHome() {
	close(l.home.work)
	l.home = nil
}

// release undoes acquire, once the session's networks are closed.
func (l *library) release() error {
	l.life.Lock()
	defer l.life.Unlock()
	l.sessions--
	if l.sessions > 0 {
		return nil
	}
	// MPI may be finalised only when every message has been received. Waiting for
	// that costs nothing, since finalising waits for the same ranks.
	start := time.Now()
	err := l.await(forever, func() (bool, error) {
		err := l.sweep()
		finalizing := l.home != nil && !l.missesARank()
		return len(l.networks) == 0 || !finalizing && time.Since(start) > farewell, err
	})

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.home == nil:
	case errors.Is(err, ErrFinalized):
		l.stopHome()
	case l.missesARank():
		return fmt.Errorf("mpi: not finalised, since that would wait for a rank that missed a deadline: %w", comm.ErrBroken)
	default:
		err = errors.Join(err, l.home.run(finalize))
		l.stopHome()
	}
	return unlessFinalized(err)
}

func (l *library) missesARank() bool {
	return l.stranded || slices.ContainsFunc(l.networks, (*network).missesANode)
}

// unlessFinalized is for closing, which has nothing left to do once MPI has gone.
func unlessFinalized(err error) error {
	if errors.Is(err, ErrFinalized) {
		return nil
	}
	return err
}

// sweep frees the duplicates that every rank has finished with. It runs inside call.
func (l *library) sweep() (err error) {
	if err := allowed(); err != nil {
		return err
	}
	l.networks = slices.DeleteFunc(l.networks, func(n *network) bool {
		if !n.closed {
			return false
		}
		if failure := n.poll(); failure != nil || !n.drained() {
			err = errors.Join(err, failure)
			return false
		}
		err = errors.Join(err, n.duplicate.free())
		return true
	})
	return err
}

// await calls step until it is done or fails, or for at most limit.
func (l *library) await(limit time.Duration, step func() (done bool, err error)) error {
	for start, done := time.Now(), false; ; time.Sleep(idle(time.Since(start))) {
		err := l.call(func() (err error) {
			done, err = step()
			return err
		})
		if done || err != nil || time.Since(start) > limit {
			return err
		}
	}
}

// idle passes a moment of a wait, and returns how much longer to sleep. MPI cannot
// wake a sleeper, and Go's timers are good to a millisecond, so sleep is kept for
// waits long enough to hide that.
func idle(waited time.Duration) time.Duration {
	switch {
	case waited > 20*time.Millisecond:
		return time.Millisecond
	case waited > 200*time.Microsecond:
		runtime.Gosched()
		yield()
	case waited > 10*time.Microsecond:
		yield()
	}
	return 0
}
