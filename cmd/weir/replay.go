package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/report"
	"github.com/weir/weir/internal/report/blockmap"
	"github.com/weir/weir/internal/trace"
	"github.com/weir/weir/sim"
)

type replayJob struct {
	*console
	path, device, capacity, html string
	specs                        []string
	repeat                       int
	json, recommend              bool
	simulated                    sim.Options
	log                          *trace.Log // once it has been read
}

func replayCommand(c *console) *cobra.Command {
	j := &replayJob{console: c}
	cmd := &cobra.Command{
		Use:   "replay LOG.csv",
		Short: "Play an allocation log against stacks of allocators",
		Long: `Replay plays a log of allocations on the log's own streams. The log is in RMM's
CSV format, or is a PyTorch memory snapshot. It reports the time for an allocation
and its free, and the memory that the stack took from the device. If memory runs
out, it names the event and the cause. It needs no GPU.`,
		Example: `  weir replay run.csv --html run.html
  weir replay run.csv.gz --capacity 16GiB --memory pool --memory arena --memory "pool > virtual"
  weir replay snapshot.pickle --capacity 24GiB --recommend

  # Record a log:
  weir solve --problem poisson3d:50 --memory "log(path=run.csv) > pool"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := j.check(args, cmd.Flags().Changed); err != nil {
				return err
			}
			return j.run(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVar(&j.specs, "memory", nil, memoryUsage+"; give several to compare them")
	suggest(cmd, "memory", commonStacks...)
	f.StringVar(&j.capacity, "capacity", "80GiB", "the `SIZE` of the simulated device's memory")
	f.BoolVar(&j.recommend, "recommend", false, "try a set of stacks and sizes, with any given by --memory, and name the best")
	f.IntVar(&j.repeat, "repeat", 0, "time `N` passes and report the best (default as many as fit in 0.4 s)")
	deviceFlag(cmd, &j.device, "sim")
	f.StringVar(&j.html, "html", "", "draw memory over time, and a map of the blocks, in this `FILE`")
	jsonFlag(cmd, &j.json)
	return cmd
}

// check refuses what can be seen to be wrong before the log is read.
func (j *replayJob) check(args []string, given func(flag string) bool) error {
	capacity, err := humanize.ParseBytes(j.capacity)
	switch {
	case len(args) != 1:
		return fmt.Errorf(`replay takes one log, not %d; see "weir replay --help"`, len(args))
	case given("repeat") && j.repeat < 1:
		return fmt.Errorf("--repeat is %d, but must be at least 1", j.repeat)
	case given("capacity") && !isSim(j.device):
		return fmt.Errorf("--capacity is for the simulated device, not %.60q; use a stack with limit(max=%.60s)", j.device, j.capacity)
	case err != nil || capacity == 0 || capacity > math.MaxInt || strings.Contains(j.capacity, ","): // 1,5GiB would be 15
		return fmt.Errorf("--capacity: %.60q is not a size above zero, such as 16GiB", j.capacity)
	case given("html") && j.html == "":
		return errors.New("--html is empty")
	}
	j.path, j.simulated = args[0], sim.Options{Capacity: int(capacity), NoDetector: true}
	if j.recommend {
		j.repeat = cmp.Or(j.repeat, 3) // few, as the choice does not go by time
	} else if len(j.specs) == 0 {
		j.specs = []string{""}
	}
	for _, spec := range j.specs {
		if err := checkMemory(spec, []string{j.html}, j.path); err != nil {
			return err
		}
	}
	return checkOutput("--html", j.html, j.path)
}

func (j *replayJob) run(ctx context.Context) error {
	var stacks []stackReport
	var shown int // the stack that the report is of
	var err error
	if j.recommend {
		stacks, shown, err = j.findBest(ctx)
	} else {
		stacks, shown, err = j.compare(ctx)
	}
	if err != nil && !failed(err) {
		return err
	}

	summary := replayReport{stackReport: stacks[shown]}
	advised := j.recommend && err == nil
	if j.html != "" && j.log != nil && !errors.Is(err, context.Canceled) {
		err = errors.Join(err, unwritten("--html", j.writePage(ctx, stacks, shown, advised)))
	}
	if err != nil {
		summary.Error = abridge(err.Error())
	}
	if j.recommend || len(j.specs) > 1 {
		summary.Stacks = stacks
	}
	if j.json {
		j.printJSON(summary)
	} else if j.log != nil {
		summary.print(j.console)
		if advised {
			j.printf("\nrecommended: %s\n", oneLine(summary.Memory))
		}
	}
	return err
}

// compare plays the user's stacks, and returns the first that failed, or else the first.
func (j *replayJob) compare(ctx context.Context) (stacks []stackReport, first int, err error) {
	if stacks, err = j.tryEach(ctx, j.specs); err != nil && !failed(err) {
		return nil, 0, err
	}
	var errs []error
	for _, r := range stacks {
		if r.err != nil && len(j.specs) > 1 {
			r.err = fmt.Errorf("%s: %w", r.Memory, r.err)
		}
		errs = append(errs, r.err)
	}
	return stacks, max(slices.IndexFunc(errs, failed), 0), errors.Join(errs...)
}

// tryEach plays stacks in turn. Its error is one that ends the job: bad input, or the user's cancelling.
func (j *replayJob) tryEach(ctx context.Context, specs []string) (stacks []stackReport, err error) {
	for _, spec := range specs {
		r := j.try(ctx, spec)
		stacks = append(stacks, r)
		if r.endsTheJob() || j.log == nil {
			return stacks, r.err
		}
	}
	return stacks, nil
}

func (r stackReport) endsTheJob() bool {
	return r.err != nil && !failed(r.err) || errors.Is(r.err, context.Canceled)
}

// try plays one stack on a new device, whose peak is then that stack's. The first call reads the log.
func (j *replayJob) try(ctx context.Context, spec string) stackReport {
	d, closeDevice, err := openDevice(j.device, j.simulated)
	if err != nil {
		return stackReport{err: err}
	}
	r := stackReport{Status: "ok", Device: d.Info().Name, Memory: spec, NsPerPair: unknown, DriverCallsPerPair: unknown}
	if j.log == nil {
		j.log, err = j.read(ctx)
	}
	if err == nil {
		err = j.play(ctx, d, &r)
	}
	if r.err = errors.Join(err, asFailure(closeDevice())); r.err != nil {
		r.Status, r.Error = statusOf(r.err), abridge(r.err.Error())
	}
	r.LeakedBytes = d.Stats().Bytes
	return r
}

func (j *replayJob) read(ctx context.Context) (*trace.Log, error) {
	log, err := readFile(ctx, j.console, j.path, trace.Read)
	if err != nil {
		return nil, interrupted(err)
	}
	j.warn(j.path, log.Warnings...)
	return log, nil
}

// play plays the log against one stack, and fills in its report.
func (j *replayJob) play(ctx context.Context, d *device.Device, r *stackReport) error {
	log, bar := j.log, j.progress("replaying", steps)
	result, err := log.Play(ctx, d, r.Memory, trace.Options{
		Passes: j.repeat, Placement: j.html != "",
		Progress: func(played, of int) { _ = bar.Set((steps - 1) * played / of) },
	})
	_ = bar.Finish()
	r.Allocations, r.PeakLiveBytes, r.SurvivedLine, r.placement = log.Allocations, log.PeakLiveBytes, result.Survived, result.Placement
	r.Memory, r.Passes, r.PeakReservedBytes = cmp.Or(result.Stack, r.Memory), result.Passes, result.PeakReservedBytes
	r.CapacityBytes = result.Capacity
	if result.Passes > 0 {
		pairs := float64(max(log.Allocations, 1))
		r.NsPerPair, r.DriverCallsPerPair = figure(float64(result.Best)/pairs), figure(float64(result.DriverCalls)/pairs)
	}
	if result.Survived > 0 && !j.recommend {
		j.say(fmt.Sprintf("%s: line %d: the request that failed in the recorded run succeeds here, on %s", j.path, result.Survived, r.Memory))
	}

	f, ok := errors.AsType[*trace.Failure](err)
	if !ok {
		return classify(err)
	}
	r.Failure = &eventReport{Event: f.Event, Line: f.Line, Action: f.Action, Size: f.Size, Stream: f.Stream, LiveBytes: f.LiveBytes, Cause: f.Cause}
	if f.Refusal != nil {
		r.Failure.AvailableBytes, r.Failure.LargestFreeBytes = &f.Refusal.Available, &f.Refusal.LargestFree
		err = fmt.Errorf("%w; %s", err, explain(f, log.NeededBytes, result.Capacity))
	}
	return failure{fmt.Errorf("%s: %w", j.path, err)}
}

// writePage writes the ReplayData of replay.js.
func (j *replayJob) writePage(ctx context.Context, stacks []stackReport, first int, recommended bool) error {
	type traced struct {
		stackReport
		Trace []byte `json:"trace"`
	}
	log := j.log
	blocks, all := log.Blocks(), []traced{}
	for _, r := range stacks {
		all = append(all, traced{r, blockmap.PackPlacement(blocks, r.placement)})
	}
	return writeFile(ctx, j.html, func(w io.Writer) error {
		return report.Replay.Write(w, "Replay of "+j.path, map[string]any{
			"device": stacks[0].Device, "warnings": log.Warnings, "streams": log.Streams(), "last_line": log.LastLine(),
			"blocks": blockmap.PackBlocks(blocks), "stacks": all, "first": first,
			"needed_bytes": log.NeededBytes, "recommended": recommended,
		})
	})
}
