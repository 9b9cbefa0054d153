package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/trace"
)

// A replayReport is that of the first stack that failed, or else of the first.
type replayReport struct {
	stackReport
	Stacks []stackReport `json:"stacks,omitempty"` // if there are several
}

type stackReport struct {
	Status             string       `json:"status"`
	Allocations        int          `json:"allocations"`
	NsPerPair          figure       `json:"ns_per_pair"`
	DriverCallsPerPair figure       `json:"driver_calls_per_pair"`
	PeakLiveBytes      int          `json:"peak_live_bytes"`
	PeakReservedBytes  int          `json:"peak_reserved_bytes"`
	LeakedBytes        int          `json:"leaked_bytes"`
	Passes             int          `json:"passes"`
	Device             string       `json:"device"`
	Memory             string       `json:"memory"`
	SurvivedLine       int          `json:"survived_line,omitempty"`
	Failure            *eventReport `json:"failure,omitempty"`
	Error              string       `json:"error,omitempty"`

	placement trace.Placement
}

type eventReport struct {
	Event  int    `json:"event"`
	Line   int    `json:"line"`
	Action string `json:"action"`
	Size   int    `json:"size"`
	Stream string `json:"stream"`

	// Only if memory ran out.
	Cause            string `json:"cause,omitempty"`
	AvailableBytes   *int   `json:"available_bytes,omitempty"`
	LargestFreeBytes *int   `json:"largest_free_bytes,omitempty"`
}

func (r replayReport) print(c *console) {
	if len(r.Stacks) > 0 {
		r.compare(c)
		return
	}
	if r.Passes == 0 && r.Failure == nil { // it never began
		return
	}
	c.printf("stack          %s on %s\n", oneLine(r.Memory), r.Device)
	c.printf("allocations    %s\n", count(r.Allocations))
	c.printf("peak live      %s\n", byteSize(r.PeakLiveBytes))
	c.printf("peak reserved  %s\n", byteSize(r.PeakReservedBytes))
	if r.Passes > 0 {
		c.printf("each pair      %.1f ns and %.3g driver calls (best of %s)\n", r.NsPerPair, r.DriverCallsPerPair, count(r.Passes))
	}
}

func (r replayReport) compare(c *console) {
	c.printf("%s, with a peak of %s live, on %s\n\n", english.Plural(r.Allocations, "allocation", ""), byteSize(r.PeakLiveBytes), r.Device)
	rows := [][]string{{"stack", "peak reserved", "ns a pair", "driver calls a pair", "result"}}
	for _, s := range r.Stacks {
		ns, calls, result := "-", "-", strings.ReplaceAll(s.Status, "_", " ")
		if s.Passes > 0 {
			ns, calls = fmt.Sprintf("%.1f", s.NsPerPair), fmt.Sprintf("%.3g", s.DriverCallsPerPair)
		}
		if f := s.Failure; f != nil {
			result += fmt.Sprintf(" at line %d", f.Line)
			if f.Cause != "" {
				result += " (" + f.Cause + ")"
			}
		}
		rows = append(rows, []string{s.Memory, byteSize(s.PeakReservedBytes), ns, calls, result})
	}
	c.printTable(rows)
}
