package track

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/google/pprof/profile"

	"github.com/weir/weir/internal/errs"
)

// WriteProfile writes the Holders in the format that "go tool pprof" reads. Every
// allocation is counted, not a sample of them.
//
// The sample types are those of Go's heap profile (alloc_objects, alloc_space,
// inuse_objects and inuse_space, the default), then peak_objects and peak_space.
// Each stack starts at its Holder's Function.
func (t *Tracker) WriteProfile(w io.Writer) error {
	if t == nil || t.layer.Ledger == nil || w == nil {
		return errs.Invalid("a profile needs a tracker from New, and a writer")
	}
	space := t.Space()
	b := newBuilder(fmt.Sprintf("%v memory of %v", space.Kind, space.Device))
	all, holders := t.sites.sums()
	for i, s := range all {
		b.add(s.frames(), holders[i])
	}
	if err := b.Write(w); err != nil {
		return fmt.Errorf("writing the profile: %w", err)
	}
	return nil
}

// A builder gives each frame one location, and each function one entry.
type builder struct {
	*profile.Profile
	locations map[frame]*profile.Location
	functions map[string]*profile.Function
}

func newBuilder(comment string) *builder {
	program, _ := os.Executable() // only a title: the profile has its own names and lines
	p := &profile.Profile{
		DefaultSampleType: "inuse_space",
		PeriodType:        &profile.ValueType{Type: "space", Unit: "bytes"},
		Period:            1,
		TimeNanos:         time.Now().UnixNano(),
		Comments:          []string{comment},
		Mapping:           []*profile.Mapping{{ID: 1, File: program, HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}},
	}
	for _, name := range []string{"alloc", "inuse", "peak"} {
		p.SampleType = append(p.SampleType,
			&profile.ValueType{Type: name + "_objects", Unit: "count"}, &profile.ValueType{Type: name + "_space", Unit: "bytes"})
	}
	return &builder{p, map[frame]*profile.Location{}, map[string]*profile.Function{}}
}

func (b *builder) add(frames []frame, h Holder) {
	if len(frames) == 0 {
		frames = []frame{{function: "(call stacks are off)"}}
	}
	sample := new(profile.Sample)
	for _, a := range []Amount{h.Allocated, h.Live, h.AtPeak} {
		sample.Value = append(sample.Value, int64(a.Blocks), int64(a.Bytes))
	}
	for _, f := range frames {
		sample.Location = append(sample.Location, b.location(f))
	}
	b.Sample = append(b.Sample, sample)
}

func (b *builder) location(f frame) *profile.Location {
	if l := b.locations[f]; l != nil {
		return l
	}
	function := b.functions[f.function]
	if function == nil {
		function = &profile.Function{ID: uint64(len(b.Function) + 1), Name: f.function, SystemName: f.function, Filename: f.file}
		b.functions[f.function], b.Function = function, append(b.Function, function)
	}
	l := &profile.Location{ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0], Line: []profile.Line{{Function: function, Line: int64(f.line)}}}
	b.locations[f], b.Location = l, append(b.Location, l)
	return l
}
