package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stress"
)

type stressJob struct {
	*console
	device, memory string
	options        stress.Options
	json           bool
}

type stressReport struct {
	Status    string `json:"status"`
	Scenarios int    `json:"scenarios"`
	stressCounts
	Device   string           `json:"device"`
	Memory   string           `json:"memory"`
	Seed     uint64           `json:"seed"`
	Results  []scenarioReport `json:"results"`
	Findings []string         `json:"findings,omitempty"`
	Error    string           `json:"error,omitempty"`
}

type scenarioReport struct {
	Name string `json:"name"`
	stressCounts
	Seconds float64 `json:"seconds"`
}

type stressCounts struct {
	Operations  int `json:"operations"`
	Refusals    int `json:"refusals"`
	Races       int `json:"races"`
	Misuses     int `json:"misuses"` // the simulator's other findings
	Corruptions int `json:"corruptions"`
	LeakedBytes int `json:"leaked_bytes"`
}

func stressCommand(c *console) *cobra.Command {
	j := &stressJob{console: c}
	cmd := &cobra.Command{
		Use:   "stress",
		Short: "Try to make a stack of allocators race, corrupt or leak",
		Long: `Stress runs hostile programs against a stack of allocators, and checks the bytes
that they write. On the simulated GPU, a race detector judges every access too.

The scenarios are:
  ` + strings.Join(stress.Scenarios(), "\n  ") + `
and ` + stress.PlantedRace + `, which is wrong on purpose and runs only when named.`,
		Example: `  weir stress
  weir stress --device cuda:0 --memory "arena(max=16MiB)" --duration 10m
  weir stress --scenario planted-race`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if j.options.Duration <= 0 {
				return fmt.Errorf("--duration is %v, but must be above zero", j.options.Duration)
			}
			return j.run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&j.options.Scenario, "scenario", "", "run only the scenario of this `NAME`")
	suggest(cmd, "scenario", append(stress.Scenarios(), stress.PlantedRace)...)
	cmd.Flags().Uint64Var(&j.options.Seed, "seed", 0, "the seed `N` of the programs, and of the simulator's schedule")
	cmd.Flags().DurationVar(&j.options.Duration, "duration", 10*time.Second, "the time `D` for all scenarios together, such as 30s or 5m")
	deviceFlag(cmd, &j.device, "sim")
	memoryFlag(cmd, &j.memory)
	jsonFlag(cmd, &j.json)
	return cmd
}

func (j *stressJob) run(ctx context.Context) error {
	if err := checkMemory(j.memory, nil); err != nil {
		return err
	}
	d, gpu, closeDevice, err := j.open()
	if err != nil {
		return err
	}
	r := stressReport{Status: "ok", Device: d.Info().Name, Memory: j.memory, Seed: j.options.Seed, Results: []scenarioReport{}}
	build := func(d *device.Device) (mr.Resource, error) {
		st, err := stack.Build(d, j.memory)
		if err == nil {
			r.Memory = st.String()
		}
		return st, err
	}

	total := len(stress.Scenarios())
	if j.options.Scenario != "" {
		total = 1
	}
	bar := j.progress("stressing", int64(total))
	j.options.Exclusive, j.options.Simulator, j.options.Peer = gpu != nil, gpu, gpu.Device(1)
	j.options.Finished = func(result stress.Result) {
		r.add(result, gpu.Findings())
		_ = bar.Add(1)
	}
	_, err = stress.Run(ctx, d, build, j.options)
	_ = bar.Finish()

	switch {
	case r.Scenarios > 0:
		err = asFailure(err)
	case errors.Is(err, device.ErrInvalid) && !errors.As(err, new(*stack.SpecError)):
		err = fmt.Errorf("--scenario: %w", err)
	default:
		err = classify(err)
	}
	if r.Misuses > 0 {
		err = errors.Join(failure{fmt.Errorf("the simulator found %s", english.Plural(r.Misuses, "misuse", ""))}, err)
	}
	if r.Races > 0 {
		err = errors.Join(failure{fmt.Errorf("the simulator found %s", english.Plural(r.Races, "race", ""))}, err)
	}
	if err = errors.Join(err, asFailure(closeDevice())); err != nil && !failed(err) {
		return err
	}
	r.LeakedBytes = d.Stats().Bytes
	if err != nil {
		r.Status, r.Error = statusOf(err), abridge(err.Error())
	}
	if j.json {
		j.printJSON(r)
	} else {
		r.print(j.console)
	}
	return err
}

// open is openDevice, but also returns the simulator, if that is the device.
func (j *stressJob) open() (d *device.Device, gpu *sim.GPU, closeDevice func() error, err error) {
	if !isSim(j.device) {
		d, closeDevice, err = openDevice(j.device, sim.Options{})
		return d, nil, closeDevice, err
	}
	gpu, err = sim.New(sim.Options{Seed: j.options.Seed, Devices: 2, Processes: 2})
	return gpu.Device(0), gpu, gpu.Close, err
}

func (r *stressReport) add(result stress.Result, found []sim.Finding) {
	counts := stressCounts{Operations: result.Operations, Refusals: result.Refusals, Corruptions: result.Corruptions, LeakedBytes: result.LeakedBytes}
	for _, f := range found {
		r.Findings = append(r.Findings, f.Error())
		if errors.Is(f, sim.ErrRace) {
			counts.Races++
		} else {
			counts.Misuses++
		}
	}
	r.Results = append(r.Results, scenarioReport{result.Scenario, counts, result.Elapsed.Seconds()})
	r.Scenarios++
	r.Operations += counts.Operations
	r.Refusals += counts.Refusals
	r.Races += counts.Races
	r.Misuses += counts.Misuses
	r.Corruptions += counts.Corruptions
}

func (r *stressReport) print(c *console) {
	if r.Scenarios == 0 {
		return
	}
	c.printf("%s on %s, seed %d\n\n", oneLine(r.Memory), r.Device, r.Seed)
	rows := [][]string{{"scenario", "operations", "refusals", "races", "corruptions", "leaked"}}
	for _, s := range append(r.Results, scenarioReport{Name: "in all", stressCounts: r.stressCounts}) {
		rows = append(rows, []string{s.Name, count(s.Operations), count(s.Refusals), count(s.Races), count(s.Corruptions), byteSize(s.LeakedBytes)})
	}
	c.printTable(rows)
	for _, f := range r.Findings {
		c.printf("\n%s\n", f)
	}
}
