package ptx

import (
	"fmt"
	"strconv"
	"strings"
)

// header parses .version and .target.
func (p *parser) header() {
	p.expect(".version")
	var major, minor int
	if _, err := fmt.Sscanf(p.tok, "%2d.%1d", &major, &minor); err != nil {
		p.unexpected("a version")
	}
	p.prog.version = 10*major + minor
	p.next()
	p.expect(".target")
	for more := true; more; more = p.accept(",") {
		if arch, ok := strings.CutPrefix(p.name(), "sm_"); ok {
			digits := strings.TrimRight(arch, "af")
			p.prog.target, _ = strconv.Atoi(digits)
			p.prog.variant = arch[len(digits):]
		}
	}
}

// introduced gives the first target that has an instruction with each word in its name.
var introduced = map[string]int{
	"tanh": 75, "ldmatrix": 75, "movmatrix": 75, "m16n8k8": 75, "m8n8k16": 75, "m8n8k32": 75, "m8n8k128": 75,
	"bf16": 80, "bf16x2": 80, "tf32": 80, "redux": 80, "async": 80, "mbarrier": 80, "NaN": 80, "relu": 80,
	"m16n8k4": 80, "m16n8k16": 80, "m16n8k32": 80, "m16n8k64": 80, "m16n8k128": 80, "m16n8k256": 80,
	"xorsign": 86, "e4m3": 89, "e5m2": 89, "e4m3x2": 89, "e5m2x2": 89,
	"stmatrix": 90, "elect": 90, "bulk": 90, "try_wait": 90, "expect_tx": 90, "s16x2": 90, "u16x2": 90,
	"wgmma": 90, "cluster": 90, "griddepcontrol": 90,
}

// checkTarget notes the first instruction that the text's own target lacks.
func (d *decoder) checkTarget(words []string) {
	for _, word := range words {
		if needs := introduced[word]; needs > d.prog.target && d.prog.beyondTarget == nil {
			reason := fmt.Sprintf("%s needs .target sm_%d or higher, not sm_%d", d.mnemonic, needs, d.prog.target)
			d.prog.beyondTarget = &SyntaxError{Line: d.at, Reason: reason}
		}
	}
}

// CheckDriver returns the reason, if any, for which a driver of that version, such as 12040, would refuse the module.
func (m *Module) CheckDriver(version int) error {
	// PTX 7.x came with CUDA 11.x, 8.x with 12.x and so on, but CUDA 12.6 brought no new version.
	major, minor := version/1000, version%1000/10
	newest := 10*(major-4) + minor
	if major == 12 && minor >= 6 {
		newest--
	}
	if v := m.prog.version; v > newest {
		return fmt.Errorf("the text is PTX %d.%d, and a CUDA %d.%d driver takes up to %d.%d", v/10, v%10, major, minor, newest/10, newest%10)
	}
	return nil
}

// CheckCard returns the reason, if any, for which a card of that compute capability would refuse the module.
func (m *Module) CheckCard(major, minor int) error {
	p, card := m.prog, 10*major+minor
	switch {
	case p.target > card, p.variant == "a" && p.target != card, p.variant == "f" && p.target/10 != major:
		return fmt.Errorf("the text is for sm_%d%s, and the device has compute capability %d.%d", p.target, p.variant, major, minor)
	case p.beyondTarget != nil:
		return p.beyondTarget.quoting(p.source)
	}
	return nil
}
