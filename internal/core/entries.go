package core

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/errs"
)

// Param is a kernel's parameter. The driver takes arguments on trust, and CUDA
// 12.0 cannot describe them, so they are read from the PTX that it has accepted.
type Param struct {
	Offset, Size int
	Type         string // as in PTX: "u32", "f64", or "b8" for a struct
}

var (
	ptxEntry  = regexp.MustCompile(`^\s+([\w$%]+)\s*(?:\(([^)]*)\))?`)
	ptxType   = regexp.MustCompile(`\.([bsuf](8|16|32|64|128))\b`)
	ptxAlign  = regexp.MustCompile(`\.align\s+(\w+)`)
	ptxLength = regexp.MustCompile(`\[\s*(\w+)\s*\]`)
)

// withoutComments is written out, as a regular expression is slow on a large module.
func withoutComments(src string) string {
	var b strings.Builder
	b.Grow(len(src))
	for src != "" {
		code, rest, slash := strings.Cut(src, "/")
		b.WriteString(code)
		src = rest
		switch {
		case strings.HasPrefix(rest, "/"):
			_, src, _ = strings.Cut(rest, "\n")
			b.WriteByte('\n')
		case strings.HasPrefix(rest, "*"):
			_, src, _ = strings.Cut(rest[1:], "*/")
			b.WriteByte(' ')
		case slash:
			b.WriteByte('/')
		}
	}
	return b.String()
}

func parseEntries(src string) map[string][]Param {
	entries := map[string][]Param{}
	for _, rest := range strings.Split(withoutComments(src), ".entry")[1:] {
		head, _, _ := strings.Cut(rest, "{")
		m := ptxEntry.FindStringSubmatch(head)
		if m == nil {
			continue
		}
		var params []Param
		end := 0
		for text := range strings.SplitSeq(m[2], ",") {
			if p, ok := parseParam(text, end); ok {
				params, end = append(params, p), p.Offset+p.Size
			}
		}
		entries[m[1]] = params
	}
	return entries
}

func parseParam(text string, at int) (Param, bool) {
	number := func(re *regexp.Regexp, in string) int {
		if m := re.FindStringSubmatch(in); m != nil {
			n, _ := strconv.ParseInt(m[1], 0, 32)
			return int(n)
		}
		return 1
	}
	t := ptxType.FindStringSubmatch(text)
	if t == nil {
		return Param{}, false
	}
	bits, _ := strconv.Atoi(t[2])
	own, _, _ := strings.Cut(text, ".ptr") // an alignment after .ptr is that of the target
	align := max(bits/8, number(ptxAlign, own))
	return Param{(at + align - 1) / align * align, bits / 8 * number(ptxLength, text), t[1]}, true
}

func noSuchKernel(name string, entries map[string][]Param) error {
	names := slices.Sorted(maps.Keys(entries))
	return errs.Invalid(`the module has no kernel %.60q (C++ names are mangled unless they are extern "C"); it has %d: %s`,
		name, len(names), strings.Join(names[:min(len(names), 12)], ", "))
}
