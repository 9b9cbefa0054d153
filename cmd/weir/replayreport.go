package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/trace"
)

// A replayReport is that of the stack that is recommended, or else of the first that failed, or else of the first.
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
	CapacityBytes      int          `json:"capacity_bytes,omitempty"`
	LeakedBytes        int          `json:"leaked_bytes"`
	Passes             int          `json:"passes"`
	Device             string       `json:"device"`
	Memory             string       `json:"memory"`
	SurvivedLine       int          `json:"survived_line,omitempty"`
	Failure            *eventReport `json:"failure,omitempty"`
	Error              string       `json:"error,omitempty"`

	placement trace.Placement
	err       error
}

type eventReport struct {
	Event     int    `json:"event"`
	Line      int    `json:"line"`
	Action    string `json:"action"`
	Size      int    `json:"size"`
	Stream    string `json:"stream"`
	LiveBytes int    `json:"live_bytes"`

	// Only if memory ran out.
	Cause            trace.Cause `json:"cause,omitempty"`
	AvailableBytes   *int        `json:"available_bytes,omitempty"`
	LargestFreeBytes *int        `json:"largest_free_bytes,omitempty"`
}

// explain says why memory ran out, and whether another stack could do better.
func explain(f *trace.Failure, needed, capacity int) (text string) {
	switch f.Cause {
	case trace.Size:
		text = "the cause is the size of the request, as the stack lends no block so large"
	case trace.Total:
		text = fmt.Sprintf("the cause is the total, not fragmentation, as %s is live and the capacity is %s", byteSize(f.LiveBytes), byteSize(capacity))
	case trace.Fragmentation:
		text = fmt.Sprintf("the cause is fragmentation, as %s is free in all", byteSize(f.Refusal.Available))
	case trace.Rounding:
		text = fmt.Sprintf("the cause is rounding, as only %s is live, but the stack takes more than it is asked for", byteSize(f.LiveBytes))
	}
	if needed > capacity {
		text += fmt.Sprintf("; the log's own peak is %s, so no stack can play it in %s", byteSize(needed), byteSize(capacity))
	}
	return text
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
	if r.Failure != nil {
		c.printf("capacity       %s\n", byteSize(r.CapacityBytes))
	}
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
				result += " (" + string(f.Cause) + ")"
			}
		}
		rows = append(rows, []string{s.Memory, byteSize(s.PeakReservedBytes), ns, calls, result})
	}
	c.printTable(rows)
}
