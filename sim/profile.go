package sim

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/weir/weir/internal/errs"
	"github.com/weir/weir/sim/internal/ptx"
)

// Counts is what a kernel, or a line of it, did. They are counts of PTX, which a
// driver would optimise further, and never times.
type Counts struct {
	// Instructions counts each instruction once for a warp, or for each part of
	// one that has diverged. ThreadInstructions counts it for each of those threads.
	Instructions, ThreadInstructions int
	// Branches are the instructions that may jump, and DivergentBranches those
	// at which a warp's threads went different ways.
	Branches, DivergentBranches int
	// SharedAccesses counts a warp's loads, stores and atomics in shared memory.
	// BankConflicts counts the further passes that they need, because threads want
	// different words of one of the 32 banks.
	SharedAccesses, BankConflicts int
	// SectorsRead and SectorsWritten count the 32-byte sectors of global memory
	// that each access of a warp touches, with no cache. An atomic counts as both.
	SectorsRead, SectorsWritten int
	// BytesRead and BytesWritten are the bytes of those sectors that were needed.
	// Fully coalesced accesses need 32 for each.
	BytesRead, BytesWritten int
}

// sampleTypes are pprof's names for the counts, in the order of fields.
var sampleTypes = [...]string{
	"instructions", "thread_instructions", "branches", "divergent_branches", "shared_accesses", "bank_conflicts",
	"sectors_read", "sectors_written", "bytes_read", "bytes_written",
}

func (c *Counts) fields() [len(sampleTypes)]*int {
	return [...]*int{
		&c.Instructions, &c.ThreadInstructions, &c.Branches, &c.DivergentBranches, &c.SharedAccesses, &c.BankConflicts,
		&c.SectorsRead, &c.SectorsWritten, &c.BytesRead, &c.BytesWritten,
	}
}

func (c *Counts) add(other Counts) {
	for i, n := range other.fields() {
		*c.fields()[i] += *n
	}
}

// Profile is what one launch did.
type Profile struct {
	Kernel string
	Counts

	lines []ptx.LineCounts
}

// Profiles runs all work that is not stalled, and returns a profile of each launch
// that has been interpreted since the last call, in the order that they ran.
// There are none without Options.Profile.
func (g *GPU) Profiles() (all []Profile) {
	if !g.valid() {
		return nil
	}
	for _, launch := range machineOf(g).Profiles() {
		p := Profile{Kernel: launch.Kernel, lines: launch.Lines}
		for _, l := range p.lines {
			p.add(Counts(l.Counts))
		}
		all = append(all, p)
	}
	return all
}

// sourceOf returns the source lines of a line of PTX, innermost first.
func sourceOf(l ptx.LineCounts) []ptx.SourceLine {
	if len(l.Source) == 0 {
		return []ptx.SourceLine{{File: "PTX", Line: l.Line}}
	}
	return l.Source
}

// Line returns the counts of one line of source, with those of the calls that were
// inlined there. The file is the end of a path, such as "scan.cu". A kernel that
// was compiled without -lineinfo has only the lines of its text, in the file "PTX".
func (p Profile) Line(file string, line int) (sum Counts) {
	matches := func(s ptx.SourceLine) bool {
		return s.Line == line && strings.HasSuffix("/"+strings.ReplaceAll(s.File, `\`, "/"), "/"+strings.TrimPrefix(file, "/"))
	}
	for _, l := range p.lines {
		if slices.ContainsFunc(sourceOf(l), matches) {
			sum.add(Counts(l.Counts))
		}
	}
	return sum
}

// WriteProfile writes the sum of some profiles for "go tool pprof", with a sample type for each count.
func WriteProfile(w io.Writer, profiles ...Profile) error {
	if w == nil {
		return errs.Invalid("no writer was given for the profile")
	}
	b := pprofBuilder{functions: map[[2]string]*profile.Function{}, samples: map[string]*profile.Sample{}}
	b.DefaultSampleType = sampleTypes[0]
	b.Mapping = []*profile.Mapping{{ID: 1, File: "kernels", HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}}
	for _, name := range sampleTypes {
		b.SampleType = append(b.SampleType, &profile.ValueType{Type: name, Unit: "count"})
	}
	for _, p := range profiles {
		for _, l := range p.lines {
			values, counts := b.sample(p.Kernel, sourceOf(l)).Value, Counts(l.Counts)
			for i, n := range counts.fields() {
				values[i] += int64(*n)
			}
		}
	}
	return b.Write(w)
}

type pprofBuilder struct {
	profile.Profile
	functions map[[2]string]*profile.Function // by name and file
	samples   map[string]*profile.Sample      // by kernel and source
}

// sample returns the sample of some source in a kernel. Lines in the kernel's own file
// go by its name, and those that were inlined from another by that file's.
func (b *pprofBuilder) sample(kernel string, source []ptx.SourceLine) *profile.Sample {
	key := fmt.Sprint(kernel, source)
	if s := b.samples[key]; s != nil {
		return s
	}
	location := &profile.Location{ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0]}
	for _, s := range source {
		name := kernel
		if s.File != source[len(source)-1].File {
			name = s.File[strings.LastIndexAny(s.File, `/\`)+1:]
		}
		location.Line = append(location.Line, profile.Line{Function: b.function(name, s.File), Line: int64(s.Line)})
	}
	s := &profile.Sample{Location: []*profile.Location{location}, Value: make([]int64, len(sampleTypes))}
	b.Location, b.Sample, b.samples[key] = append(b.Location, location), append(b.Sample, s), s
	return s
}

func (b *pprofBuilder) function(name, file string) *profile.Function {
	f := b.functions[[2]string{name, file}]
	if f == nil {
		f = &profile.Function{ID: uint64(len(b.Function) + 1), Name: name, SystemName: name, Filename: file}
		b.Function, b.functions[[2]string{name, file}] = append(b.Function, f), f
	}
	return f
}
