package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
	"github.com/weir/weir/mr/track"
)

// listedHolders bounds an answer that is asked for every second. The profile has them all.
const listedHolders = 100

// A snapshot is what "stats" serves. Each layer is read at an instant of its own.
type snapshot struct {
	LiveBytes     int       `json:"live_bytes"`     // of the outermost layer
	LiveBlocks    int       `json:"live_blocks"`    // the same
	ReservedBytes int       `json:"reserved_bytes"` // by the innermost
	Layers        []layer   `json:"layers"`
	Tenants       []tenant  `json:"tenants"`
	Tracked       bool      `json:"tracked"`
	CallStacks    int       `json:"call_stacks"`
	Functions     int       `json:"functions"`
	Holders       []holder  `json:"holders"`
	Started       time.Time `json:"started"` // of the handler, so that the page can tell one run from the next
}

type layer struct {
	Name              string `json:"name"`
	LiveBlocks        int    `json:"live_blocks"`
	LiveBytes         int    `json:"live_bytes"`
	ReservedBytes     int    `json:"reserved_bytes"`
	PeakReservedBytes int    `json:"peak_reserved_bytes"`
	LargestFreeBytes  int    `json:"largest_free_bytes"`
}

type tenant struct {
	Name         string `json:"name"`
	LiveBytes    int    `json:"live_bytes"`
	ChargedBytes int    `json:"charged_bytes"`
	LimitBytes   int    `json:"limit_bytes"`
}

// A holder sums the call stacks of one function.
type holder struct {
	Function       string `json:"function"`
	Stack          string `json:"stack"` // the one that holds most
	CallStacks     int    `json:"call_stacks"`
	LiveBlocks     int    `json:"live_blocks"`
	LiveBytes      int    `json:"live_bytes"`
	PeakBytes      int    `json:"peak_bytes"`
	AllocatedBytes int    `json:"allocated_bytes"`
}

func (h *handler) snapshot() snapshot {
	s := snapshot{Layers: layers(h.resource), Tenants: []tenant{}, Tracked: h.tracker != nil, Holders: []holder{}, Started: h.started}
	if n := len(s.Layers); n > 0 {
		s.LiveBytes, s.LiveBlocks, s.ReservedBytes = s.Layers[0].LiveBytes, s.Layers[0].LiveBlocks, s.Layers[n-1].ReservedBytes
	}
	for _, u := range h.usage() {
		s.Tenants = append(s.Tenants, tenant{u.Tenant, u.Live, u.Charged, u.Limit})
	}
	if s.Tracked {
		stacks := h.tracker.Holders()
		all := byFunction(stacks)
		s.CallStacks, s.Functions, s.Holders = len(stacks), len(all), append(s.Holders, all[:min(len(all), listedHolders)]...)
	}
	return s
}

// byFunction sums call stacks, and sorts the sums as the tracker does.
func byFunction(stacks []track.Holder) (sums []holder) {
	index := map[string]int{}
	for _, x := range stacks {
		i, ok := index[x.Function]
		if !ok {
			i, sums = len(sums), append(sums, holder{Function: x.Function, Stack: x.Stack})
			index[x.Function] = i
		}
		sum := &sums[i]
		sum.CallStacks++
		sum.LiveBlocks += x.Live.Blocks
		sum.LiveBytes += x.Live.Bytes
		sum.PeakBytes += x.AtPeak.Bytes
		sum.AllocatedBytes += x.Allocated.Bytes
	}
	slices.SortStableFunc(sums, func(a, b holder) int {
		return cmp.Or(cmp.Compare(b.LiveBytes, a.LiveBytes), cmp.Compare(b.PeakBytes, a.PeakBytes))
	})
	return sums
}

func (h *handler) usage() []adapt.Usage {
	if h.budget != nil {
		return h.budget.Usage()
	}
	if t, ok := mr.As[*adapt.Tenant](h.resource); ok {
		return []adapt.Usage{t.Usage()}
	}
	return nil
}

// layers reads each layer that reports, outermost first. One is named for its
// type, and the base for its kind of memory.
func layers(r mr.Resource) []layer {
	all := []layer{}
	for !errs.Missing(r) {
		name, upstream := r.Space().Kind.String()+" memory", mr.Resource(nil)
		if l, ok := r.(interface{ Upstream() mr.Resource }); ok {
			_, name, _ = strings.Cut(strings.ToLower(fmt.Sprintf("%T", r)), ".")
			upstream = l.Upstream()
		}
		if reporter, ok := r.(mr.Reporter); ok {
			s := reporter.Stats()
			all = append(all, layer{name, s.LiveBlocks, s.LiveBytes, s.ReservedBytes, s.PeakReservedBytes, s.LargestFree})
		}
		r = upstream
	}
	// A pool or an arena maps pages of a virtual base without allocating from it, so that does not count them.
	if n := len(all); n > 1 {
		above, base := all[n-2], &all[n-1]
		base.LiveBytes, base.ReservedBytes = max(base.LiveBytes, above.ReservedBytes), max(base.ReservedBytes, above.ReservedBytes)
		base.PeakReservedBytes = max(base.PeakReservedBytes, above.PeakReservedBytes)
	}
	return all
}
