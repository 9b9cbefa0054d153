package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/weir/weir/device"
	"github.com/weir/weir/sim"
)

const gpuAdvice = `Weir needs Linux, an NVIDIA card and its driver for CUDA 12.0 or later, but no toolkit.
Check that nvidia-smi lists the card. Start a container with "--gpus all".
Until then, host runs everything on the CPU, and sim tests GPU code without a GPU.`

type deviceReport struct {
	Name              string `json:"name"`
	Model             string `json:"model"`
	TotalBytes        int    `json:"total_bytes"`
	Multiprocessors   int    `json:"multiprocessors"`
	ComputeCapability string `json:"compute_capability,omitempty"`
	CUDAVersion       string `json:"cuda_version,omitempty"`
}

type devicesReport struct {
	Devices []deviceReport `json:"devices"`
	Auto    string         `json:"auto"`
	NoGPU   string         `json:"no_gpu,omitempty"`
}

func devicesCommand(c *console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "devices",
		Short:   "List the devices, or say why there is no GPU",
		Example: "  weir devices\n  weir devices --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			r, err := listDevices()
			if asJSON {
				c.printJSON(r)
			} else {
				r.print(c)
			}
			return err
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func listDevices() (devicesReport, error) {
	var r devicesReport
	infos, err := device.List()
	if err != nil {
		r.NoGPU = whyNoGPU(err.Error())
	}
	for _, name := range []string{"host", "sim"} {
		d, closeDevice, err := openDevice(name, sim.Options{})
		if err != nil {
			return r, failure{err}
		}
		info := d.Info()
		info.Name = name
		infos = append(infos, info)
		if err := closeDevice(); err != nil {
			return r, failure{err}
		}
	}
	for _, info := range infos {
		d := deviceReport{Name: info.Name, Model: info.Model, TotalBytes: info.TotalBytes, Multiprocessors: info.Multiprocessors}
		if !info.Host {
			d.ComputeCapability = fmt.Sprintf("%d.%d", info.Major, info.Minor)
			d.CUDAVersion = fmt.Sprintf("%d.%d", info.DriverVersion/1000, info.DriverVersion%1000/10)
		}
		r.Devices = append(r.Devices, d)
	}
	r.Auto = infos[0].Name
	return r, nil
}

func (r devicesReport) print(c *console) {
	var rows [][]string
	for _, d := range r.Devices {
		detail := english.Plural(d.Multiprocessors, "thread", "")
		if d.ComputeCapability != "" {
			detail = fmt.Sprintf("%s, compute %s, CUDA %s", english.Plural(d.Multiprocessors, "multiprocessor", ""), d.ComputeCapability, d.CUDAVersion)
		}
		rows = append(rows, []string{d.Name, d.Model, byteSize(d.TotalBytes), detail})
	}
	c.printTable(rows)
	c.printf("\nauto chooses %s.\n", r.Auto)
	if r.NoGPU != "" {
		c.printf("\nThere is no GPU: %s\n%s\n", r.NoGPU, gpuAdvice)
	}
}

// openDevice opens what --device names. The options serve "sim", whose closing
// also reports the races and leaks that it saw.
func openDevice(name string, o sim.Options) (d *device.Device, closeDevice func() error, err error) {
	if isSim(name) {
		gpu, err := sim.New(o)
		if err != nil {
			return nil, nil, fmt.Errorf("--capacity: %w", err) // the only option that a user sets
		}
		return gpu.Device(0), gpu.Close, nil
	}
	d, err = device.Open(name)
	if errors.Is(err, device.ErrInvalid) {
		return nil, nil, fmt.Errorf("--device: %.60q is not auto, host, cuda:N or sim", name)
	}
	if err != nil {
		return nil, nil, fmt.Errorf(`--device: %w; see "weir devices"`, err)
	}
	return d, d.Close, nil
}

// whyNoGPU keeps the reason from the text of a device.ErrNoDevice.
func whyNoGPU(message string) string {
	_, reason, _ := strings.Cut(message, device.ErrNoDevice.Error()+": ")
	return cmp.Or(reason, message)
}

func isSim(name string) bool {
	name = strings.ToLower(strings.TrimSpace(name))
	return name == "sim" || name == "sim:0"
}
