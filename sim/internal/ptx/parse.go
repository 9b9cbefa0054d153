package ptx

import (
	"encoding/binary"
	"strings"
)

// CUDA's limits on a text.
const (
	maxParamBytes      = 4 << 10
	maxLargeParamBytes = 32764 // from PTX 8.1 on
	maxConstBytes      = 64 << 10
	maxLocalBytes      = 512 << 10
	maxStaticShared    = 48 << 10
)

// The interpreter's own limits.
const (
	maxLines       = 1<<lineBits - 1
	maxGlobalBytes = 1 << 30
	maxVariables   = 1<<(32-smallShift) - 2 // in one space
	maxNesting     = 64
)

// A parser reads the parts of a module that lie outside function bodies.
type parser struct {
	lexer
	prog   *program
	scopes []*scope // the module's comes first
	bytes  [spaceCode]int
	wide   bool // .address_size 64 has been seen

	positions map[position]*location // the latest .loc of each
}

func compile(src string, profiled bool) (prog *program, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *SyntaxError:
			prog, err = nil, r.quoting(src)
		default:
			panic(r)
		}
	}()
	p := &parser{
		lexer:  lexer{src: strings.TrimRight(strings.TrimPrefix(src, "\ufeff"), "\x00"), line: 1},
		prog:   &program{source: src, profiled: profiled, files: map[int]string{}},
		scopes: []*scope{{}}, positions: map[position]*location{},
	}
	p.place(&variable{name: "dynamic shared memory", space: spaceShared})
	reserved := &variable{name: "reserved shared memory", space: spaceShared, size: 1 << 10}
	p.place(reserved)
	p.declare("%reserved_smem_offset_1", operand{kind: operandVariable, variable: reserved})
	p.next()
	p.header()
	for p.tok != "" {
		p.topLevel()
	}
	p.link()
	return p.prog, nil
}

func (p *parser) topLevel() {
	extern := p.accept(".extern")
	_ = extern || p.accept(".visible") || p.accept(".weak") || p.accept(".common")
	if !p.atDirective() {
		p.unexpected("a directive")
	}
	switch directive := p.next(); directive {
	case ".address_size":
		if p.wide = p.next() == "64"; !p.wide {
			p.fail("only 64-bit addresses are supported")
		}
	case ".file":
		p.fileDirective()
	case ".section":
		p.skipPast("}")
	case ".pragma":
		p.skipPast(";")
	case ".entry", ".func":
		if !p.wide {
			p.fail(".address_size 64 must come before the first function")
		}
		p.function(directive == ".entry")
	case ".global", ".const", ".shared":
		p.variables(spaces[directive[1:]], extern)
	default:
		p.fail("directive %s is not supported", directive)
	}
}

var spaces = map[string]space{
	"global": spaceGlobal, "const": spaceConst, "local": spaceLocal, "param": spaceParam,
	"param::entry": spaceParam, "param::func": spaceParam,
	"shared": spaceShared, "shared::cta": spaceShared, "shared::cluster": spaceShared,
}

// A shape is what a declaration says before the name.
type shape struct {
	elem         dataType
	width, align int // width counts the elements of a vector
}

func (p *parser) shape() shape {
	s, pointer := shape{width: 1}, false
	for p.atDirective() {
		word := p.next()[1:]
		t, isType := dataTypes[word]
		switch _, isSpace := spaces[word]; {
		case isType && s.elem.bits == 0:
			s.elem = t
		case vectorWidths[word] != 0:
			s.width = vectorWidths[word]
		case word == "b128":
			s.elem, s.width = b64, 2
		case word == "texref", word == "samplerref", word == "surfref": // only refused instructions use them
			s.elem = b64
		case word == "align":
			n := p.count(maxConstBytes)
			if n == 0 || n&(n-1) != 0 {
				p.fail("alignment %d is not a power of two", n)
			}
			if !pointer { // after .ptr it describes the target
				s.align = n
			}
		case word == "ptr", isSpace && pointer:
			pointer = true
		case word == "attribute":
			p.skipPast(")")
		default:
			p.fail(".%s is not supported in a declaration", word)
		}
	}
	if s.elem.bits == 0 {
		p.unexpected("a type")
	}
	s.align = max(s.align, s.elem.bytes()*s.width)
	return s
}

// count parses a whole number no greater than most.
func (p *parser) count(most int) int {
	n := p.number()
	if n.kind != operandInteger || n.value > uint64(most) {
		p.fail("expected a whole number up to %d", most)
	}
	return int(n.value)
}

// declarator parses a name and its dimensions, and returns the size in bytes at each level of nesting, down to one
// element. The first size is 0 if the outermost dimension is left open.
func (p *parser) declarator(s shape, sp space) (*variable, []int) {
	v := &variable{name: p.name(), space: sp, align: s.align}
	if s.elem.kind == kindPred {
		p.fail("a predicate can only be a register")
	}
	var sizes []int
	for len(sizes) < maxNesting && p.accept("[") {
		n := 0
		if len(sizes) > 0 || p.tok != "]" {
			n = p.count(maxGlobalBytes)
		}
		p.expect("]")
		sizes = append(sizes, n)
	}
	if s.width > 1 {
		sizes = append(sizes, s.width)
	}
	sizes = append(sizes, s.elem.bytes())
	for i := len(sizes) - 2; i >= 0; i-- {
		if sizes[i] *= sizes[i+1]; sizes[i] > maxGlobalBytes {
			p.fail("%s is larger than %d bytes", v.name, maxGlobalBytes)
		}
	}
	v.size = sizes[0]
	return v, sizes
}

// variables parses a declaration in the global, constant or shared space.
func (p *parser) variables(sp space, extern bool) {
	s := p.shape()
	p.list(";", func() {
		v, sizes := p.declarator(s, sp)
		if extern {
			if sp != spaceShared {
				p.fail("%s is defined in another module, and linking is not supported", v.name)
			}
			p.declare(v.name, operand{kind: operandVariable, variable: p.prog.variables[spaceShared][dynamicShared]})
			return
		}
		p.place(v)
		p.declare(v.name, operand{kind: operandVariable, variable: v})
		if sp != spaceShared && p.accept("=") {
			v.size = max(v.size, p.initialiser(v, s.elem, sizes, 0))
		}
		p.bytes[sp] += v.size
		switch {
		case sp == spaceShared && v.size > maxStaticShared:
			p.fail("%s is larger than the %d bytes of shared memory", v.name, maxStaticShared)
		case sp == spaceConst && p.bytes[sp] > maxConstBytes:
			p.fail("more than %d bytes of constant memory", maxConstBytes)
		case p.bytes[sp] > maxGlobalBytes:
			p.fail("more than %d bytes of variables", maxGlobalBytes)
		}
	})
}

// place gives a global, constant or shared variable its address.
func (p *parser) place(v *variable) {
	v.index = len(p.prog.variables[v.space])
	if v.index == maxVariables {
		p.fail("more than %d %s variables", maxVariables, v.space)
	}
	v.addr = uint64(v.index+1) << v.space.shift()
	if v.space == spaceGlobal {
		v.addr += v.space.base()
	}
	p.prog.variables[v.space] = append(p.prog.variables[v.space], v)
}

// initialiser parses the contents of the part of v that starts at offset at, and returns where that part ends.
func (p *parser) initialiser(v *variable, t dataType, sizes []int, at int) int {
	if len(sizes) == 1 {
		v.init = append(v.init, make([]byte, max(at-len(v.init), 0))...)
		v.init = binary.LittleEndian.AppendUint64(v.init[:at], p.initialValue(t))[:at+t.bytes()]
		return len(v.init)
	}
	end := at
	p.expect("{")
	p.list("}", func() {
		if sizes[0] != 0 && end == at+sizes[0] || sizes[1] == 0 || end+sizes[1] > maxGlobalBytes {
			p.fail("too many initial values for %s", v.name)
		}
		end = p.initialiser(v, t, sizes[1:], end)
	})
	return max(end, at+sizes[0])
}

// initialValue parses a number, an address, or one byte of an address, which is written as in 0xFF00(name).
func (p *parser) initialValue(t dataType) uint64 {
	if p.atName() {
		return p.initialAddress()
	}
	n := p.number()
	if !p.accept("(") {
		return n.literal(t)
	}
	addr := p.initialAddress()
	p.expect(")")
	if n.value == 0 {
		p.fail("the mask selects no byte")
	}
	return addr & n.value / (n.value & -n.value)
}

func (p *parser) initialAddress() uint64 {
	generic := p.accept("generic")
	if generic {
		p.expect("(")
	}
	name := p.name()
	var addr uint64
	switch o, _ := p.lookup(name); {
	case o.kind == operandFunction:
		o.function.addressTaken = true
		addr = o.function.address()
	case o.kind == operandVariable && (o.variable.space == spaceGlobal || o.variable.space == spaceConst):
		addr = o.variable.addr
		if generic {
			addr |= o.variable.space.base()
		}
	default:
		p.fail("%s is not a function or a global or constant variable", name)
	}
	if generic {
		p.expect(")")
	}
	return addr + p.offset()
}
