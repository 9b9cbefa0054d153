package main

// A stack is chosen by counts, so a log always gets the same advice. Of the stacks that serve
// every request, those that reserve within a twentieth of the least are equally good, and the
// one with the fewest driver calls wins. No spec has a max, so a larger run can still grow.

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

// growing lists the stacks that start empty, simplest first.
var growing = []string{"pool", "pool > virtual", "arena", "arena > virtual", "binning > pool", "binning > pool > virtual"}

// headroom lists what to add to the log's peak for a layer's initial size, in percent.
var headroom = []int{0, 2, 5, 10, 20, 35, 50, 100}

// findBest returns the stacks that it tried, and the best. If none serves every request, that is the one that got furthest.
func (j *replayJob) findBest(ctx context.Context) (stacks []stackReport, best int, err error) {
	if stacks, err = j.tryEach(ctx, slices.Concat(growing, j.specs)); err != nil {
		return stacks, len(stacks) - 1, err
	}
	capacity := stacks[0].CapacityBytes
	for _, layer := range []string{"pool", "arena"} {
		var r stackReport
		for _, mib := range initialSizes(j.log.NeededBytes, capacity) {
			r = j.try(ctx, fmt.Sprintf("%s(initial=%dMiB)", layer, mib))
			if r.endsTheJob() || r.err == nil && r.PeakReservedBytes <= mib<<20 { // it never had to grow
				break
			}
		}
		if r.endsTheJob() {
			return append(stacks, r), len(stacks), r.err
		}
		if r.Status != "" {
			stacks = append(stacks, r)
		}
	}

	best = rank(stacks)
	if err := stacks[best].err; err != nil {
		return stacks, best, fmt.Errorf("no stack that was tried serves every request; %s got furthest: %w", stacks[best].Memory, err)
	}
	return stacks, best, nil
}

// initialSizes returns rising sizes in MiB, in whole pages, from what a log needs up to the capacity.
func initialSizes(needed, capacity int) (sizes []int) {
	const page = 2 << 20
	if needed > capacity || capacity < page {
		return nil
	}
	for _, percent := range headroom {
		pages := max((needed+needed/100*percent+page-1)/page, 1)
		sizes = append(sizes, min(pages, capacity/page)*page>>20)
	}
	return slices.Compact(sizes)
}

// rank returns the index of the best stack, which is the first of any that tie.
func rank(stacks []stackReport) (best int) {
	least := 0
	for _, r := range stacks {
		if r.err == nil && (least == 0 || r.PeakReservedBytes < least) {
			least = r.PeakReservedBytes
		}
	}
	order := func(a, b stackReport) int {
		if a.err != nil || b.err != nil {
			return cmp.Compare(b.reached(), a.reached())
		}
		excess := func(r stackReport) int { return max(r.PeakReservedBytes-least-least/20, 0) }
		return cmp.Or(cmp.Compare(excess(a), excess(b)), cmp.Compare(a.DriverCallsPerPair, b.DriverCallsPerPair),
			cmp.Compare(a.PeakReservedBytes, b.PeakReservedBytes))
	}
	for i, r := range stacks {
		if order(r, stacks[best]) < 0 {
			best = i
		}
	}
	return best
}

// reached returns the event at which a stack failed, or more than any if it did not.
func (r stackReport) reached() int {
	switch {
	case r.err == nil:
		return math.MaxInt
	case r.Failure != nil:
		return r.Failure.Event
	}
	return 0
}
