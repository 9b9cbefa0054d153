package sim

import (
	"errors"

	"github.com/weir/weir/sim/internal/race"
)

// The classes of Finding, for errors.Is.
var (
	// ErrRace is a Race, an EarlyFree or a SharedRace: something lacks a wait.
	ErrRace = errors.New("race")
	// ErrLeak is a Leak.
	ErrLeak = errors.New("leak")
	// ErrMisuse is any other kind.
	ErrMisuse = errors.New("misuse")
)

// Kind is a kind of Finding.
type Kind string

// The kinds of Finding.
const (
	// Race is two uses of the same bytes, by streams, the host or the warps of one
	// launch, that nothing orders. Two reads do not race, nor do two atomic operations.
	Race = Kind(race.Race)
	// EarlyFree is memory freed or unmapped, or a module unloaded, without being
	// ordered after work that uses it.
	EarlyFree = Kind(race.EarlyFree)
	// SharedRace is a race on shared memory between the threads of one block.
	SharedRace = Kind(race.SharedRace)
	// UseAfterFree is work queued on, or the host touching, a block already freed.
	UseAfterFree = Kind(race.UseAfterFree)
	// OutOfBounds is a use of memory that a resource holds but has not lent, or work
	// that strays into another block, or past the length of a buffer that it was given.
	OutOfBounds = Kind(race.OutOfBounds)
	// Unwritten is a kernel or the host reading bytes that were never given a value.
	Unwritten = Kind(race.Unwritten)
	// DeadHandle is a stream, event or other handle that is not live.
	DeadHandle = Kind(race.DeadHandle)
	// WrongContext is a driver call made in no context, or in another device's.
	WrongContext = Kind(race.WrongContext)
	// SpoiledCapture is a call that invalidated a graph capture.
	SpoiledCapture = Kind(race.SpoiledCapture)
	// Fault is work that ended its device: a bad address, a trap, a deadlock.
	Fault = Kind(race.Fault)
	// Leak is something still held at Close.
	Leak = Kind(race.Leak)
)

// Finding is one mistake. One made many times from the same place is found once.
type Finding struct {
	Kind Kind
	Text string // several lines, with stacks
}

// Error returns the whole report.
func (f Finding) Error() string { return string(f.Kind) + ": " + f.Text }

// Unwrap returns the finding's class.
func (f Finding) Unwrap() error {
	switch f.Kind {
	case Race, EarlyFree, SharedRace:
		return ErrRace
	case Leak:
		return ErrLeak
	}
	return ErrMisuse
}

// Findings runs all work that is not stalled, and returns the first 32 mistakes
// found since the last call. It clears them, so a test can expect one. It orders
// nothing: to the detector, the host has still not waited for that work.
func (g *GPU) Findings() []Finding {
	if !g.valid() {
		return nil
	}
	return convert(machineOf(g).Findings())
}

func convert(found []race.Finding) (all []Finding) {
	for _, f := range found {
		all = append(all, Finding{Kind(f.Kind), f.Text})
	}
	return all
}
