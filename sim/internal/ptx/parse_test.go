package ptx

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim/internal/ptx/ptxtest"
)

// refusalOf returns the reason that a text, or the first of its kernels, is refused.
func refusalOf(src string) error {
	m, err := Parse(src, false)
	if err != nil {
		return err
	}
	return m.Kernel(m.KernelNames()[0]).Err()
}

func TestRefusalsNameTheLineAndTheCause(t *testing.T) {
	check := func(src string, line int, says string) {
		t.Helper()
		err := refusalOf(src)
		var e *SyntaxError
		require.ErrorAs(t, err, &e, src)
		assert.Equal(t, line, e.Line, says)
		assert.Contains(t, e.Reason, says)
		assert.Equal(t, strings.TrimSpace(strings.Split(src, "\n")[line-1]), e.Text)
	}
	for body, says := range map[string]string{
		"tex.1d.v4.f32.s32 {%r1, %r2, %r3, %r4}, [%rd1, {%r0}];": "instruction tex.1d.v4.f32.s32 is not supported",
		"redux.sync.max.f32 %r1, %r0, -1;":                       "instruction redux.sync.max.f32 is not supported",
		"shfl.down.b32 %r1, %r0, 1, 31;":                         "instruction shfl.down.b32 is not supported",
		"add.e4m3 %h1, %h1, %h1;":                                "instruction add.e4m3 is not supported",
		"mma.sp.sync.m16n8k8.row.col.f32.f16.f16.f32 %r1, %r1;":  "is not supported",
		"add.rn.s32 %r1, %r1, 1;":                                "instruction add.rn.s32 is not supported",
		"div.f32 %r1, %r1, %r1;":                                 "instruction div.f32 is not supported",
		"cvt.s32.f32 %r1, %r1;":                                  "instruction cvt.s32.f32 is not supported",
		"add.s32 %r1, %r1;":                                      "too few operands",
		"add.s32 %r1, %r1, 1, 2;":                                "too many operands",
		"add.s64 %rd1, %r1, 1;":                                  "%r1 has only 32 bits",
		"add.s32 %r10, %r1, 1;":                                  "%r10 is not declared",
		"add.s32 %tid.x, %r1, 1;":                                "%tid.x is not a data register",
		"mov.u32 %r1, %pm0;":                                     "%pm0 is not declared, or not supported",
		"@%r1 ret;":                                              "%r1 is not a predicate",
		"mov.u32 %r1, 09;":                                       "09 is not a number",
		"ld.shared.u32 %r1, [buffer];":                           "buffer is not in the shared space",
		"st.param.u32 [buffer], 1;":                              "read-only",
		"ld.v2.u32 {%r1}, [%rd0];":                               "expected 2 values",
		"bra nowhere;":                                           "label nowhere is not defined",
		"{ inner: } bra inner;":                                  "label inner is not defined",
		"a: a:":                                                  "label a is defined twice",
		"call malloc;":                                           "a call to malloc, which this module does not define, is not supported",
		"vote.any.pred %p1, %p1;":                                "instruction vote.any.pred is not supported",
		"call f, (%r1);":                                         "do not match those of f",
		".local .b8 big[600000];":                                "local memory",
		".shared .b8 big[50000];":                                "shared memory",
		"/* open":                                                "never closed",
		strings.Repeat("{", 70):                                  "nested",
	} {
		check(wrap(".extern .func malloc(); .func f() {}", body), bodyLine, says)
	}
	for text, says := range map[string]string{
		".global .f128 t;":                           ".f128 is not supported",
		".extern .global .u32 g;":                    "another module",
		".global .u32 a[1] = {1, 2};":                "too many initial values",
		".global .u64 a[999999999][999999999];":      "larger than",
		".const .b8 a[70000];":                       "constant memory",
		".global .align 3 .u32 a;":                   "power of two",
		".entry a() {} .entry a() {}":                "declared twice",
		".entry a(.param .b8 p[5000]) {}":            "parameters",
		".entry a() .reqnctapercluster 2 {}":         ".reqnctapercluster is not supported",
		".entry a() { ret":                           "the text ends",
		".entry a() {} .entry b() { call a; ret; } ": "cannot be called",
	} {
		check(header+text, 4, says)
	}
	err := refusalOf(wrap("", "\tsuld.b.1d.b32.trap\t%r1, [%rd1, {%r0}];"))
	require.EqualError(t, err, `PTX line 6: instruction suld.b.1d.b32.trap is not supported: "suld.b.1d.b32.trap %r1, [%rd1, {%r0}];"`)
	check("", 1, `".version"`)
	check("__global__ void k() {}", 1, `".version"`)
	check(".version 8.0\n.target sm_70\n.address_size 32", 3, "64-bit")
}

// FuzzParse also runs whatever parses: no text may make the parser or the machine panic or hang.
func FuzzParse(f *testing.F) {
	f.Add(linearPTX)
	f.Add(handWritten)
	modern, err := os.ReadFile("../../testdata/modern.ptx")
	require.NoError(f, err)
	f.Add(string(modern))
	f.Add(wrap(".func (.param .b32 r) f(.param .b32 a) { st.param.b32 [r], 1; }", cells(1)+
		"st.shared.u32 [%r1], 1; bar.red.or.pred %p1, 1, 32, %p2; call (%r1), f, (%r2); shfl.sync.up.b32 %r1|%p1, %r1, 1, 0, -1;"+
		"vote.sync.any.pred %p1, %p1, -1; match.all.sync.b64 %r1|%p1, %rd1, -1; atom.shared.add.f32 %r1, [%r2], 1.0;"))
	for line := range strings.Lines(instructionTable) {
		if code, _, ok := strings.Cut(line, " => "); ok {
			f.Add(wrap("", code+";"))
		}
	}
	f.Fuzz(func(t *testing.T, src string) {
		m, err := Parse(src, len(src)%2 == 0)
		if err != nil {
			var e *SyntaxError
			require.ErrorAs(t, err, &e)
			require.Positive(t, e.Line)
			return
		}
		for _, k := range m.kernels {
			memory := &buffers{record: true}
			memory.add(make([]byte, 512))
			params := make([]byte, k.ParamBytes())
			for i := 4; i < len(params); i += 8 {
				params[i] = bufferApart >> 32
			}
			l := Launch{Grid: ptxtest.Line(2), Block: ptxtest.Line(40), SharedBytes: 12, Seed: 1, Detect: true, Budget: 2000}
			if _, err := k.Run(l, params, memory); err != nil && k.Err() == nil && k.Check(l) == nil {
				var fault *Fault
				require.ErrorAs(t, err, &fault)
			}
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, parse := range map[string]func(string) error{
		"first": func(src string) error { _, err := compile(src, false); return err },
		"again": func(src string) error { _, err := Parse(src, false); return err },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(linearPTX)))
			for b.Loop() {
				require.NoError(b, parse(linearPTX))
			}
		})
	}
}
