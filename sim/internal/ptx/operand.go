package ptx

import (
	"math"
	"strconv"
	"strings"
)

type operandKind uint8

const (
	operandName operandKind = iota // not declared so far: a label, if anything
	operandRegister
	operandPredicate
	operandSpecial // such as %tid.x
	operandClock
	operandInteger
	operandFloat32 // value holds the bits
	operandFloat64
	operandVariable // its address, plus value
	operandFunction
	operandLabels  // a .branchtargets list
	operandAddress // [parts[0] + value]
	operandVector  // {parts}
	operandList    // (parts)
	operandPair    // parts[0] | parts[1]
	operandSink    // _
)

// An operand is what an instruction is applied to, and also what a name stands for.
type operand struct {
	kind     operandKind
	name     string
	slot     slot
	bits     uint // of a register
	pred     pred
	value    uint64
	special  inputKind
	variable *variable
	function *function
	parts    []operand
}

// A scope holds the names declared between a pair of braces.
type scope struct {
	names  map[string]operand
	ranges map[string]registerRange // by prefix, as %r for %r<9>
	labels map[string]int32
	jumps  []jump // to labels that may yet be defined here
}

type registerRange struct {
	shape shape
	count int
}

func (p *parser) innermost() *scope { return p.scopes[len(p.scopes)-1] }

func (p *parser) declare(name string, o operand) {
	s := p.innermost()
	if _, taken := s.names[name]; taken {
		p.fail("%s is declared twice", name)
	}
	s.define(name, o)
}

func (s *scope) define(name string, o operand) {
	if s.names == nil {
		s.names = map[string]operand{}
	}
	o.name = name
	s.names[name] = o
}

// lookup finds a name. If it is a register of a range that has not been used yet, it returns the scope of the range.
func (p *parser) lookup(name string) (operand, *scope) {
	prefix, n := splitIndex(name)
	for i := len(p.scopes) - 1; i >= 0; i-- {
		s := p.scopes[i]
		if o, ok := s.names[name]; ok {
			return o, nil
		}
		if n >= 0 && n < s.ranges[prefix].count {
			return operand{name: name}, s
		}
	}
	o := specials[name]
	o.name = name
	return o, nil
}

// splitIndex cuts %r12 into %r and 12. The number is -1 if there is none.
func splitIndex(name string) (string, int) {
	i := len(name)
	for i > 0 && isDigit(name[i-1]) {
		i--
	}
	if i == len(name) {
		return name, -1
	}
	n, err := strconv.Atoi(name[i:])
	if err != nil {
		return name, -1
	}
	return name[:i], n
}

var specials = func() map[string]operand {
	special := func(k inputKind, v uint64) operand { return operand{kind: operandSpecial, special: k, value: v} }
	number := func(v uint64) operand { return operand{kind: operandInteger, value: v} }
	clock := operand{kind: operandClock}
	m := map[string]operand{
		"_": {kind: operandSink}, "WARP_SZ": number(warpSize),
		"%laneid": special(inputLane, 0), "%warpid": special(inputWarp, 0), "%nwarpid": number(64),
		"%smid": number(0), "%nsmid": number(1), "%gridid": number(0), "%envreg1": number(0), "%envreg2": number(0),
		"%cluster_ctarank": number(0), "%cluster_nctarank": number(1), // a block is a cluster by itself
		"%lanemask_lt": special(inputLaneMask, 0b001), "%lanemask_le": special(inputLaneMask, 0b011),
		"%lanemask_eq": special(inputLaneMask, 0b010),
		"%lanemask_ge": special(inputLaneMask, 0b110), "%lanemask_gt": special(inputLaneMask, 0b100),
		"%dynamic_smem_size": special(inputDynamicShared, 0), "%total_smem_size": special(inputTotalShared, 0),
		"%clock": clock, "%clock64": clock, "%globaltimer": clock, "%globaltimer_lo": clock,
	}
	for i, axis := range []string{".x", ".y", ".z"} {
		m["%tid"+axis] = special(inputThreadIndex, uint64(i))
		m["%ntid"+axis] = special(inputBlockDim, uint64(i))
		m["%ctaid"+axis] = special(inputBlockIndex, uint64(i))
		m["%nctaid"+axis] = special(inputGridDim, uint64(i))
		m["%clusterid"+axis], m["%nclusterid"+axis] = m["%ctaid"+axis], m["%nctaid"+axis]
		m["%cluster_ctaid"+axis], m["%cluster_nctaid"+axis] = number(0), number(1)
	}
	return m
}()

// operand parses one operand of an instruction.
func (d *decoder) operand() operand {
	var o operand
	part := func() { o.parts = append(o.parts, d.term()) }
	switch {
	case d.accept("["):
		o.kind = operandAddress
		part()
		o.value = d.offset()
		if d.accept(",") { // a texture's or tensor's coordinates
			o.kind = operandList
			d.skipPast("]")
			break
		}
		d.expect("]")
	case d.accept("{"):
		o.kind = operandVector
		d.list("}", part)
	case d.accept("("):
		o.kind = operandList
		d.list(")", part)
	default:
		o = d.term()
		if d.accept("|") {
			return operand{kind: operandPair, parts: []operand{o, d.term()}}
		}
	}
	return o
}

func (d *decoder) term() operand {
	if d.accept("!") {
		return operand{kind: operandPredicate, pred: d.predicate(d.resolve(d.name())).not()}
	}
	if !d.atName() {
		return d.number()
	}
	o := d.resolve(d.next())
	if o.kind == operandVariable {
		o.value = d.offset()
	}
	return o
}

// resolve looks a name up, and makes the register if this is its first use.
func (d *decoder) resolve(name string) operand {
	o, s := d.lookup(name)
	if s != nil {
		prefix, _ := splitIndex(name)
		o = d.newRegisters(s.ranges[prefix].shape)
		o.name = name
		s.define(name, o)
	}
	if whole, axis, ok := strings.Cut(name, "."); ok && o.kind == operandName && len(axis) == 1 {
		vector, i := d.resolve(whole), strings.Index("xyzwrgba", axis)%4
		if vector.kind == operandVector && i >= 0 && i < len(vector.parts) {
			o = vector.parts[i]
			o.name = name
		}
	}
	return o
}

// offset parses any number of terms such as +8, -8 or +-8.
func (p *parser) offset() uint64 {
	var sum uint64
	for p.accept("+") || p.tok == "-" {
		n := p.number()
		if n.kind != operandInteger {
			p.fail("an offset must be a whole number")
		}
		sum += n.value
	}
	return sum
}

func (p *parser) number() operand {
	negative := p.accept("-")
	if !p.atNumber() {
		p.unexpected("a number or a name")
	}
	o := operand{kind: operandInteger, name: p.next()}
	var err error
	switch text := strings.ToLower(o.name); {
	case strings.HasPrefix(text, "0f") && len(text) == 10:
		o.kind = operandFloat32
		o.value, err = strconv.ParseUint(text[2:], 16, 32)
	case strings.HasPrefix(text, "0d") && len(text) == 18:
		o.kind = operandFloat64
		o.value, err = strconv.ParseUint(text[2:], 16, 64)
	case !strings.HasPrefix(text, "0x") && strings.ContainsAny(text, ".e"):
		var x float64
		x, err = strconv.ParseFloat(text, 64)
		o.kind, o.value = operandFloat64, math.Float64bits(x)
	default:
		o.value, err = strconv.ParseUint(strings.TrimSuffix(text, "u"), 0, 64)
	}
	switch {
	case err != nil:
		p.fail("%s is not a number", o.name)
	case negative && o.kind == operandFloat32:
		o.value ^= f32.topBit()
	case negative && o.kind == operandFloat64:
		o.value ^= f64.topBit()
	case negative:
		o.value = -o.value
	}
	return o
}

// literal returns the bits of a number used as a value of type t.
func (o operand) literal(t dataType) uint64 {
	switch {
	case t.kind == kindFloat && o.kind == operandInteger:
		return t.round(float64(int64(o.value)), 0, toNearest)
	case t == f64 && o.kind == operandFloat32:
		return math.Float64bits(f32.float(o.value))
	case t.bits == 32 && o.kind == operandFloat64:
		return f32.round(f64.float(o.value), 0, toNearest)
	}
	return o.value
}
