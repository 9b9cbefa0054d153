package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/comm/mpi"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/hostmem"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/sim"
)

// A team is the ranks that share a solve: those of an MPI job, those of a node, or this one alone.
// Its methods take no context, since ranks that have been interrupted must still agree on how to end.
type team struct {
	world  comm.Comm
	node   *node // or nil
	onNode int   // this rank's place among those on its machine
	unit   int   // the rows of a block, which no share splits; 0 stands for 1
}

// A choice is a part of the command line that must be the same on all ranks.
type choice struct{ name, value string }

// launch runs fn as one of the team, unless some rank has a refusal or other choices. Every rank
// takes the same first steps, whatever its command line, so that none waits for another for ever.
// All end with the exit code of rank 0, which alone is heard.
func (t *team) launch(c *console, refusal error, choices []choice, fn func() error) error {
	run := func() error {
		if err := t.agree(refusal); err != nil {
			return err
		}
		if err := t.compare(choices); err != nil {
			return err
		}
		return fn()
	}
	t.world = comm.Self()
	if !mpi.Launched() {
		return run()
	}
	// MPI cannot tell a rank that is slow to start from one that runs some other program.
	slow := time.AfterFunc(20*time.Second, func() {
		c.say(`warning: still waiting for the other ranks to start; each must run the same weir command`)
	})
	job, err := mpi.Open(mpi.Options{})
	slow.Stop()
	if errors.Is(err, mpi.ErrUnavailable) {
		c.say("warning: this weir was built without -tags mpi, so each process of the job works alone")
		return run()
	} else if err != nil {
		return failure{err}
	}
	if t.world, err = job.World(context.Background()); err == nil {
		t.onNode, err = job.NodeRank(context.Background(), t.world)
	}
	if err != nil {
		return failure{err} // leaving MPI unfinalised ends the job
	}
	if t.world.Rank() > 0 {
		c.stdout, c.stderr = io.Discard, io.Discard
	}
	if err = t.verdict(errors.Join(run(), asFailure(c.err))); err != nil {
		c.say(err.Error()) // now, since mpirun stops rank 0 once another has exited
		c.stderr = io.Discard
	}
	return errors.Join(err, asFailure(job.Close()))
}

// compare returns the same error on all ranks, if any of them differs from rank 0 in a choice.
func (t *team) compare(choices []choice) error {
	const size = sha256.Size
	const mostChoices = 32 // so that ranks with different commands still send as much
	mine := make([]byte, mostChoices*size)
	for k, choice := range choices {
		*(*[size]byte)(mine[k*size:]) = sha256.Sum256([]byte(choice.value))
	}
	all := make([]byte, len(mine)*t.world.Size())
	if err := t.world.Gather(context.Background(), mine, all); err != nil {
		return failure{err}
	}
	for rank := range t.world.Size() {
		theirs := all[rank*len(mine):]
		for k, choice := range choices {
			if !bytes.Equal(theirs[k*size:][:size], all[k*size:][:size]) {
				return fmt.Errorf("rank %d differs from rank 0 in %s; give every rank the same flags", rank, choice.name)
			}
		}
	}
	return nil
}

// onFirst returns, on every rank, the answers that rank 0 gave.
func (t *team) onFirst(answers ...bool) ([]bool, error) {
	votes := make([]float64, len(answers))
	for k, yes := range answers {
		if yes && t.world.Rank() == 0 {
			votes[k] = 1
		}
	}
	err := t.world.Max(context.Background(), votes)
	first := make([]bool, len(votes))
	for k, v := range votes {
		first[k] = v == 1
	}
	return first, asFailure(err)
}

// errFailed lets a failure be known for one on another rank.
var errFailed = errors.New("the job failed")

func (failure) Is(target error) bool { return target == errFailed }

// errAnothers stands for the error of another rank, which jointly then supplies.
var errAnothers = errors.New("another rank failed")

// own takes the rank's number off the error of a collective call inside jointly.
func (t *team) own(err error) error {
	if e, ok := errors.AsType[*comm.RankError](err); ok && e.Rank == t.world.Rank() {
		return e.Err
	} else if ok {
		return errAnothers
	}
	return err
}

// agree returns err or, if that is nil, the error of any other rank.
func (t *team) agree(err error) error { return t.jointly(func() error { return err }) }

// jointly is agree for the error of fn, in which the ranks may talk to each other.
func (t *team) jointly(fn func() error) (err error) {
	theirs := t.world.Together(context.Background(), func() error {
		err = fn()
		return err
	}, errFailed, mr.ErrOutOfMemory)
	switch {
	case err != nil && !errors.Is(err, errAnothers):
		return err
	case errors.Is(theirs, errFailed) || errors.Is(theirs, comm.ErrBroken):
		return failure{theirs}
	}
	return theirs
}

// verdict is agree, and makes the error a failure on all ranks or on none.
func (t *team) verdict(err error) error {
	if err = t.agree(err); err == nil {
		return nil
	}
	if ran, broken := t.onFirst(failed(err)); broken != nil || ran[0] {
		return failure{err}
	}
	return errors.New(err.Error())
}

// openDevice opens this rank's.
func (t *team) openDevice(name string) (d *device.Device, closeDevice func() error, err error) {
	if t.node != nil {
		return t.node.devices[t.world.Rank()], t.node.leave, nil
	}
	return openDevice(t.device(name), sim.Options{})
}

// device turns auto into the GPU that falls to this rank, if its machine has any.
func (t *team) device(name string) string {
	if t.onNode == 0 || !strings.EqualFold(strings.TrimSpace(name), "auto") {
		return name
	}
	if gpus, _ := device.List(); len(gpus) > 0 { // with none, auto says why
		return gpus[t.onNode%len(gpus)].Name
	}
	return name
}

// share is the rows of so many that fall to a rank, as gallery.Part deals them.
func (t *team) share(rows, rank int) (lo, hi int) {
	unit := max(t.unit, 1)
	return rank * (rows / unit) / t.world.Size() * unit, (rank + 1) * (rows / unit) / t.world.Size() * unit
}

// gather returns on rank 0 the vector of which each rank has its share.
func (t *team) gather(part []float64, rows int) (whole []float64, err error) {
	if t.world.Size() == 1 {
		return part, nil
	}
	var receives []comm.Message
	if t.world.Rank() == 0 {
		whole = make([]float64, rows)
		for rank := range t.world.Size() {
			lo, hi := t.share(rows, rank)
			receives = append(receives, comm.Message{Rank: rank, Data: hostmem.Bytes(whole[lo:hi])})
		}
	}
	return whole, t.world.Exchange(context.Background(), []comm.Message{{Rank: 0, Data: hostmem.Bytes(part)}}, receives, nil)
}

// total adds up the ranks' entries and leaks, and takes the longest times and the highest peak.
func (t *team) total(r *jobReport) error {
	sums, most := []float64{float64(r.Nonzeros), float64(r.LeakedBytes)}, []float64{float64(r.PeakBytes), r.SetupSeconds, r.SolveSeconds}
	if err := errors.Join(t.world.Sum(context.Background(), sums), t.world.Max(context.Background(), most)); err != nil {
		return fmt.Errorf("collecting the ranks' reports: %w", err)
	}
	r.Nonzeros, r.LeakedBytes = int(sums[0]), int(sums[1])
	r.PeakBytes, r.SetupSeconds, r.SolveSeconds = int(most[0]), most[1], most[2]
	return nil
}
