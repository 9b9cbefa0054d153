package ptx

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// conversion matches a conversion of printf: its flags, width, precision, length and letter.
var conversion = regexp.MustCompile(`%([-+ #0]*)(\*|\d{0,4})(?:(\.)(\*|\d{0,4}))?(hh|h|ll|l|z|j|t)?([diouxXcspfFeEgGaA%])`)

// printf takes a format and the address of the arguments, each at a multiple of its size. It returns their number.
func printf(t thread, args [3]uint64) (count uint64) {
	if args[0] == 0 {
		return math.MaxUint64
	}
	at := args[1]
	next := func(size uint8) uint64 {
		at = uint64(roundUp(int(at), int(size))) + uint64(size)
		count++
		return t.load(at-uint64(size), size)
	}
	number := func(text string) int {
		if text == "*" {
			return max(-9999, min(int(int32(next(4))), 9999))
		}
		n, _ := strconv.Atoi(text) // none is 0
		return n
	}
	text := conversion.ReplaceAllStringFunc(t.text(args[0], maxOutput), func(spec string) string {
		part := conversion.FindStringSubmatch(spec)
		f := format{flags: part[1], width: number(part[2]), precision: number(part[4]), letter: part[6][0]}
		if part[3] == "" {
			f.precision = -1
		}
		switch f.letter {
		case '%':
			return "%"
		case 'c':
			return f.pad("", string([]byte{byte(next(4))}))
		case 'p':
			return f.pad("", fmt.Sprintf("%#x", next(8)))
		case 's':
			return f.pad("", t.stringArgument(next(8), f.precision))
		case 'd', 'i', 'o', 'u', 'x', 'X':
			bits := integerLengths[part[5]]
			return f.integer(next(uint8(max(bits, 32)/8)), bits)
		}
		return f.float(asF64(next(8)))
	})
	out := &t.m.report.Output
	*out = append(*out, text[:min(len(text), maxOutput-len(*out))]...)
	return count
}

var integerLengths = map[string]uint{"hh": 8, "h": 16, "": 32, "l": 64, "ll": 64, "z": 64, "j": 64, "t": 64}

func (t thread) stringArgument(addr uint64, precision int) string {
	switch {
	case addr == 0:
		return "(null)"
	case precision < 0:
		return t.text(addr, maxOutput)
	}
	return t.text(addr, precision)
}

// A format is one conversion of printf. Package fmt does the work, and these methods mend where C differs.
type format struct {
	flags            string
	width, precision int // a negative precision is none
	letter           byte
}

func (f format) has(flag string) bool { return strings.Contains(f.flags, flag) }

// pad fills the width with spaces, or with zeros between the prefix and the digits.
func (f format) pad(prefix, digits string) string {
	room := max(max(f.width, -f.width)-len(prefix)-len(digits), 0)
	switch {
	case f.has("-") || f.width < 0:
		return prefix + digits + strings.Repeat(" ", room)
	case f.has("0"):
		return prefix + strings.Repeat("0", room) + digits
	}
	return strings.Repeat(" ", room) + prefix + digits
}

func (f format) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case f.has("+"):
		return "+"
	case f.has(" "):
		return " "
	}
	return ""
}

func (f format) withoutZeros() format {
	f.flags = strings.ReplaceAll(f.flags, "0", "")
	return f
}

func (f format) integer(v uint64, bits uint) string {
	v &= lowBits(bits)
	prefix, verb := "", string(f.letter)
	switch f.letter {
	case 'd', 'i':
		t := sized(kindSigned, bits)
		prefix, verb, v = f.sign(v&t.topBit() != 0), "d", distance(t, v, 0)
	case 'u':
		verb = "d"
	default:
		if f.has("#") && v != 0 {
			prefix = strings.TrimSuffix("0"+verb, "o")
		}
	}
	if f.precision < 0 {
		return f.pad(prefix, fmt.Sprintf("%"+verb, v))
	}
	return f.withoutZeros().pad(prefix, fmt.Sprintf("%.*"+verb, f.precision, v))
}

func (f format) float(x float64) string {
	sign, verb := f.sign(math.Signbit(x)), f.letter|0x20
	var digits string
	switch x = math.Abs(x); {
	case math.IsNaN(x):
		f, digits = f.withoutZeros(), "nan"
	case math.IsInf(x, 0):
		f, digits = f.withoutZeros(), "inf"
	case verb == 'a':
		digits = strings.NewReplacer("p+0", "p+", "p-0", "p-").Replace(strconv.FormatFloat(x, 'x', f.precision, 64))
	default:
		spec := "%.*"
		if f.has("#") {
			spec = "%#.*"
		}
		if f.precision < 0 {
			f.precision = 6
		}
		digits = fmt.Sprintf(spec+string(verb), f.precision, x)
	}
	if verb != f.letter {
		digits = strings.ToUpper(digits)
	}
	return f.pad(sign, digits)
}
