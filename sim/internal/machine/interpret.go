package machine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/sim/internal/ptx"
	"github.com/weir/weir/sim/internal/race"
)

// A Profile is what one launch did.
type Profile struct {
	Kernel string
	Lines  []ptx.LineCounts
}

// Profiles runs all the work that can run, and takes the profiles of the launches so far.
func (m *Machine) Profiles() (all []Profile) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runOlderThan(0)
	all, m.profiles = m.profiles, nil
	return all
}

// interpret runs the kernel's PTX, and reports what that finds.
func (l *launch) interpret(j *job) {
	shape, v := l.shape, &l.view
	if l.random != nil {
		shape.Seed = (l.seed+j.number)<<1 | 1
	}
	v.open(l.Machine, j)
	defer v.close()
	if j.op != nil {
		shape.Extents = v.findExtents(l.packed, l.bounds)
	}
	report, err := l.code.Run(shape, l.packed, v)
	if report == nil {
		l.fail(j, cuda.LaunchFailed, false, err.Error())
		return
	}
	defer report.Close()

	if l.config.Stdout != nil && len(report.Output) > 0 {
		_, _ = l.config.Stdout.Write(report.Output) // a kernel cannot learn that its printf failed
	}
	if l.config.Profile {
		l.profiles = append(l.profiles, Profile{l.name, report.Profile})
	}
	if j.op != nil {
		strayLines := l.reportStrays(j.op, report)
		l.reportHazards(j.op, slices.DeleteFunc(report.Hazards, func(h ptx.Hazard) bool { // a stray's races only follow from it
			return slices.Contains(strayLines, h.Lines[0]) || slices.Contains(strayLines, h.Lines[1])
		}))
		v.declareAccesses(report)
	}
	if f, ok := errors.AsType[*ptx.Fault](err); ok {
		l.reportFault(j, f)
	}
}

var hazardKinds = [...]race.Kind{ptx.SharedRace: race.SharedRace, ptx.GlobalRace: race.Race, ptx.Unwritten: race.Unwritten}

// reportHazards makes one finding of a launch's hazards of each kind.
func (l *launch) reportHazards(op *race.Op, hazards []ptx.Hazard) {
	for kind, finding := range hazardKinds {
		var texts []string
		var addr uint64
		for _, h := range hazards {
			if h.Kind != ptx.HazardKind(kind) {
				continue
			}
			if h.Kind == ptx.GlobalRace {
				addr, h.Text = h.Addr, "nothing in the launch orders two uses of "+l.locate(op, h.Addr)+h.Text
			}
			texts = append(texts, h.Text)
		}
		text := strings.Join(texts, "\n  and ")
		if addr != 0 {
			op.ReportBlock(finding, text, addr)
		} else if text != "" {
			op.Report(finding, text)
		}
	}
}

// locate says where an address is, by name if it is in one of the module's variables.
func (l *launch) locate(op *race.Op, addr uint64) string {
	for name, r := range l.module.variables {
		if r.Lo <= addr && addr < r.Hi {
			return fmt.Sprintf("byte %d of variable %s", addr-r.Lo, name)
		}
	}
	return op.Locate(addr)
}

var faultResults = map[ptx.FaultKind]cuda.Result{
	ptx.IllegalAddress: cuda.IllegalAddress,
	ptx.Misaligned:     cuda.MisalignedAddress,
	ptx.Trap:           cuda.LaunchFailed,
	ptx.Deadlock:       cuda.LaunchTimeout,
	ptx.Timeout:        cuda.LaunchTimeout,
}

func (m *Machine) reportFault(j *job, f *ptx.Fault) {
	explained := false
	if j.op != nil && f.Kind == ptx.IllegalAddress && f.Size > 0 {
		j.op.Witness = func(uint64, race.Mode) fmt.Stringer { return use{f.Site, f.Addr, f.Write} }
		explained = j.op.Explain(f.Addr)
	}
	m.fail(j, faultResults[f.Kind], explained, f.Error()+m.near(j, f))
}

// near says what the address of a fault is in, or just past, if anything.
func (m *Machine) near(j *job, f *ptx.Fault) string {
	if f.Kind != ptx.IllegalAddress || f.Size == 0 {
		return ""
	}
	if r := m.regions.At(f.Addr); r != nil && r.context != j.context && !r.onHost() {
		return fmt.Sprintf("; that is memory of %v", r.context)
	}
	for back := range min(f.Addr, 256) {
		if r := m.regions.At(f.Addr - back); r != nil && r.Hi < f.Addr+uint64(f.Size) {
			return fmt.Sprintf("; that is past the end of the %d bytes at %#x", r.Len(), r.Lo)
		}
	}
	return ""
}
