package ptx

import "fmt"

// A Report is what a launch found and did. It is good until Close, or the module's next launch.
type Report struct {
	Hazards []Hazard
	Strays  []Stray
	// Untraced says that some address was not known to come from an Extent, so Strays may not be complete.
	Untraced bool
	Output   []byte       // of printf
	Profile  []LineCounts // in order, if the module is profiled

	m *machine
}

// A Hazard is a misuse of memory that does not stop the kernel. A launch reports one for each pair of lines.
type Hazard struct {
	Kind  HazardKind
	Addr  uint64 // generic
	Lines [2]int // of PTX
	Text  string // for a GlobalRace, it leaves the caller to say what lies at Addr
}

// A HazardKind says what a Hazard is.
type HazardKind int

// The kinds of hazard.
const (
	SharedRace HazardKind = iota
	GlobalRace
	Unwritten // a read of shared memory that has no value yet
)

// maxReports is the most hazards, and the most strays, that one launch reports.
const maxReports = 32

// A Site is a thread at an instruction.
type Site struct {
	Line          int
	Block, Thread [3]uint32

	prog *program
}

func (s Site) String() string {
	return fmt.Sprintf("block %s, thread %s at %s", triple(s.Block), triple(s.Thread), s.prog.where(int32(s.Line)))
}

// Who returns a thread that read or wrote a byte of a window, if one did in a launch with Detect.
func (r *Report) Who(win *Window, addr uint64, write bool) (Site, bool) {
	t := win.shadow.at(addr-win.Base, write)
	if t == 0 {
		return Site{}, false
	}
	return r.m.siteOf(t), true
}

// Close lets go of the launch's windows.
func (r *Report) Close() {
	for _, s := range r.m.shadows {
		s.release()
	}
	clear(r.m.shadows)
	r.m.shadows = r.m.shadows[:0]
}

// hazard adds a hazard, unless one has been reported of the two lines. An earlier touch of 0 is a missing write.
func (m *machine) hazard(kind HazardKind, addr uint64, earlier, this touch, text func() string) {
	key := [3]int32{int32(kind), min(earlier.line(), this.line()), max(earlier.line(), this.line())}
	if m.firstReport(key) && len(m.report.Hazards) < maxReports {
		m.report.Hazards = append(m.report.Hazards, Hazard{kind, addr, [2]int{int(key[1]), int(key[2])}, text()})
	}
}

func (m *machine) firstReport(key [3]int32) bool {
	if m.reported[key] {
		return false
	}
	m.reported[key] = true
	return true
}
