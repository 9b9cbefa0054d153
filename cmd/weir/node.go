package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weir/weir/comm"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/text/cite"
	"github.com/weir/weir/sim"
)

// maxDevices is the most that --device may list.
const maxDevices = 64

// A node is the devices that --device lists. Each is worked by a rank, which is a goroutine.
type node struct {
	devices []*device.Device
	close   func() error
	working sync.WaitGroup // the ranks that are not yet done with their devices
}

var simName = regexp.MustCompile(`^sim(?::(\d+))?$`)

// openNode opens the devices, and gives those that can have it access to each other's memory.
func openNode(names []string) (*node, error) {
	n, simulated, sims := &node{devices: make([]*device.Device, len(names))}, map[int]int{}, 0
	var closers []func() error
	n.close = sync.OnceValue(func() (err error) {
		for _, closer := range closers {
			err = errors.Join(err, closer())
		}
		return err
	})
	for rank, name := range names {
		if match := simName.FindStringSubmatch(name); match != nil {
			simulated[rank], _ = strconv.Atoi(match[1]) // plain sim is the first
			sims = max(sims, min(simulated[rank], maxDevices)+1)
			continue
		}
		d, closeDevice, err := openDevice(name, sim.Options{})
		if err != nil {
			return nil, errors.Join(err, n.close())
		}
		n.devices[rank], closers = d, append(closers, closeDevice)
	}
	if sims > 0 {
		gpus, err := sim.New(sim.Options{Devices: sims})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--device: %w", err), n.close())
		}
		closers = append(closers, gpus.Close)
		for rank, ordinal := range simulated {
			n.devices[rank] = gpus.Device(ordinal)
		}
	}
	for _, d := range n.devices {
		for _, peer := range n.devices {
			if err := d.EnablePeerAccess(peer); err != nil && !errors.Is(err, device.ErrUnsupported) { // copies work without it
				return nil, errors.Join(failure{err}, n.close())
			}
		}
	}
	n.working.Add(len(names))
	return n, nil
}

// leave closes the devices once every rank has called it.
func (n *node) leave() error {
	n.working.Done()
	n.working.Wait()
	return n.close()
}

// A fork makes a copy of a command's job, for one rank.
type fork func() (_ *matrixJob, run func(context.Context) error)

// runOnNode runs a rank for each device of a list. As under mpirun, only the first is heard.
func (j *matrixJob) runOnNode(cmd *cobra.Command, fork fork) error {
	names := strings.Split(strings.ToLower(j.device), ",")
	for k := range names {
		names[k] = strings.TrimSpace(names[k])
	}
	if err := j.checkNode(cmd, names); err != nil {
		return err
	}
	ranks, err := comm.InProcess(len(names))
	if err != nil {
		return err
	}
	n, err := openNode(names)
	if err != nil {
		return err
	}
	var wg sync.WaitGroup
	verdicts := make([]error, len(ranks))
	for rank, world := range ranks {
		job, run := fork()
		job.team = team{world: world, node: n}
		if rank > 0 {
			job.console = &console{stdout: io.Discard, stderr: io.Discard}
		}
		wg.Go(func() { verdicts[rank] = job.verdict(run(cmd.Context())) })
	}
	wg.Wait()
	_ = n.close() // if the ranks got as far as using the devices, they have reported this
	return verdicts[0]
}

func (j *matrixJob) checkNode(cmd *cobra.Command, names []string) error {
	switch {
	case j.world.Size() > 1:
		return errors.New("--device: under mpirun each rank takes one device, not a list")
	case len(names) > maxDevices:
		return fmt.Errorf("--device: the list has %d devices, and the limit is %d", len(names), maxDevices)
	case slices.Contains(names, "") || slices.Contains(names, "auto"):
		return fmt.Errorf("--device: %s must name each of its devices, as in cuda:0,cuda:1", cite.Quote(j.device))
	}
	paths := j.inputs()
	for _, name := range []string{"rhs", "guess", "mass", "config"} {
		if f := cmd.Flag(name); f != nil {
			paths = append(paths, f.Value.String())
		}
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeCharDevice|os.ModeSocket) != 0 {
			return fmt.Errorf("%s: with a list of devices each rank reads it, so it must be a file and not a pipe", path)
		}
	}
	return nil
}
