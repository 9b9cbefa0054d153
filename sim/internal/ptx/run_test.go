package ptx

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim/internal/ptx/ptxtest"
)

func TestWindowsRecordHowEachByteWasUsed(t *testing.T) {
	j, _ := snippet(t, 16, "", `ld.u16 %r1, [%rd0]; st.u32 [%rd0], 1; st.u8 [%rd0+9], 1; ld.u64 %rd1, [%rd0+8];
		red.add.u32 [%rd0+68], 1; ld.v2.u32 {%r1, %r2}, [%rd0+120];`)
	j.mustRun(t)
	w := j.memory.Window(bufferApart)
	require.Equal(t, []uint64{0xfd03, 0xff << 56}, w.Read)
	require.Equal(t, []uint64{0x020f, 0}, w.Written)
	require.Equal(t, []uint64{0, 0xf0}, w.Atomic)
}

func TestASeedPicksOneOrderOfBlocksAndWarps(t *testing.T) {
	const blocks, warps = 12, 4
	order := func(seed uint64) []uint64 {
		j, tickets := snippet(t, blocks*warps, ".global .u32 next;", `setp.ne.u32 %p1, %laneid, 0; @%p1 exit;
			atom.add.u32 %r1, [next], 1; mad.lo.u32 %r2, %ctaid.x, 4, %warpid; mad.wide.u32 %rd1, %r2, 8, %rd0; st.u32 [%rd1], %r1;`)
		j.Grid[0], j.Block[0], j.Seed = blocks, warps*warpSize, seed
		j.mustRun(t)
		return tickets
	}
	require.IsIncreasing(t, order(0))
	for seed := uint64(1); seed < 9; seed++ {
		require.Equal(t, order(seed), order(seed))
		require.NotEqual(t, order(seed-1), order(seed))
		require.Equal(t, order(0), slices.Sorted(slices.Values(order(seed))))
	}
}

func TestEachModuleHasItsOwnGlobals(t *testing.T) {
	for range 2 {
		j, got := snippet(t, 1, ".global .u64 count = 7;", "atom.global.add.u64 %rd1, [count], 1; st.u64 [%rd9], %rd1;")
		j.mustRun(t)
		j.mustRun(t)
		require.EqualValues(t, 8, got[0])
	}
}

func TestLanesMeetAgainAfterABranch(t *testing.T) {
	j, got := snippet(t, 32, "", `and.b32 %r1, %r0, 3; setp.eq.u32 %p1, %r1, 0; @%p1 bra join;
		again: sub.u32 %r1, %r1, 1; activemask.b32 %r2; st.u32 [%rd9+4], %r2; setp.ne.u32 %p1, %r1, 0; @%p1 bra again;
		join: activemask.b32 %r2; st.u32 [%rd9], %r2;`)
	j.mustRun(t)
	require.Equal(t, []uint64{0xffffffff, 0xeeeeeeee_ffffffff, 0xcccccccc_ffffffff, 0x88888888_ffffffff}, got[:4])
}

const handWritten = "/* Forms that nvcc does not emit. */\r\n" + header + `
.const .u16 table[][3] = {{1, 2}, {010, 0x10, 0b11}};
.global .u32 target[2] = {0, 1000};
.global .align 8 .u8 pointer[8] = {0xFF(generic(target)+4), 0xFF00(generic(target)+4), 0, 0,
	0xFF00000000(target), 0, 0xFF000000000000(target)};
.func (.reg .u32 sum) plus(.reg .u32 a, .reg .u32 b) { add.u32 sum, a, b; }

.visible .entry k(.param.u8 small, .param .u64 .ptr.global.align 4 out) .reqntid 3
{
	.reg.u32 i, v; .reg .u64 p, q; .reg .v2 .u32 both; .reg .f32 x;
	.loc 1 2 3, function_name $L__info, inlined_at 1 2 3
	mov.u32 i, %tid.x;
	cases: .branchtargets a, b, c;
	brx.idx i, cases;
a:	ld.const.u16 v, [table + 8]; bra done;
b:	ld.global.u64 p, [pointer]; ld.u32 v, [p]; bra done;
c:	mov.u64 p, small; ld.param.u8 v, [p];
	{ bra done; mov.u32 v, 0; done: }
	mul.f32 x, 1.5e+1, -2.0; cvt.rzi.s32.f32 both.x, x; sub.u32 v, v, both.x;
done:
	call (both.y), plus, (v, WARP_SZ);
	mov.u32 both.x, %lanemask_le;
	ld.param.u64 p, [out]; mul.wide.u32 q, i, 8; add.u64 p, p, q;
	st.global.v2.u32 [p], both;
}
.file 1 "a {b}.cu", 1, 2
.section .debug_str { $L__info: .b8 107, 0 }
` + "\x00"

func TestHandWrittenPTX(t *testing.T) {
	got := make([]uint32, 6)
	j := prepare(t, ptxtest.Launch{
		PTX: handWritten, Kernel: "k", Grid: ptxtest.Line(1), Block: ptxtest.Line(3),
		Args: []ptxtest.Arg{ptxtest.Value(uint8(200)), ptxtest.Buffer(got)},
	}, true)
	require.Equal(t, []Param{{0, 1}, {8, 8}}, j.kernel.Params())
	j.mustRun(t)
	require.Equal(t, []uint32{1, 16 + 32, 3, 1000 + 32, 7, 230 + 32}, got)
}

func TestCheckRefusesWhatADriverWould(t *testing.T) {
	m, err := Parse(header+`
		.shared .b8 others[40000];
		.func helper() { .shared .b8 own[1000]; st.shared.u8 [own], 0; }
		.entry bounded() .maxntid 16, 4 .minnctapersm 2 { call helper; }
		.entry exact() .reqntid 8, 2 { }`, false)
	require.NoError(t, err)
	require.Nil(t, m.Kernel("helper"))
	one := ptxtest.Line(1)
	for _, c := range []struct {
		kernel string
		launch Launch
		says   string
	}{
		{"bounded", Launch{Grid: one, Block: ptxtest.Line(64), SharedBytes: 227<<10 - 1000}, ""},
		{"bounded", Launch{Grid: one, Block: ptxtest.Line(65)}, "launch bound of 64"},
		{"bounded", Launch{Grid: one, Block: one, SharedBytes: 227<<10 - 999}, "1000 static and 231449 dynamic"},
		{"bounded", Launch{Grid: one, Block: one, SharedBytes: -1}, "shared memory"},
		{"bounded", Launch{Block: one}, "grid"},
		{"bounded", Launch{Grid: [3]uint32{1, 65536, 1}, Block: one}, "grid"},
		{"exact", Launch{Grid: one, Block: [3]uint32{8, 2, 1}}, ""},
		{"exact", Launch{Grid: one, Block: ptxtest.Line(16)}, "needs a block of [8 2 1]"},
		{"exact", Launch{Grid: one, Block: [3]uint32{64, 32, 1}}, "out of range"},
	} {
		k := m.Kernel(c.kernel)
		_, err := k.Run(c.launch, nil, nil)
		require.Equal(t, k.Check(c.launch), err)
		if c.says == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, c.says)
		}
	}
}

func TestTooFewParameterBytesAreRefused(t *testing.T) {
	j, _ := snippet(t, 1, "", "")
	j.params = j.params[:7]
	_, err := j.run()
	require.ErrorContains(t, err, "takes 8 bytes of parameters, not 7")
}

func TestAValueThatWasUniformCanComeToDiffer(t *testing.T) {
	for _, change := range []string{
		"@%p1 mov.u32 %r1, 8;",
		"@%p1 add.u32 %r1, %r1, 1;",
		"selp.u32 %r1, 8, %r1, %p1;",
		"st.u32 [%rd9], 8; @%p1 ld.u32 %r1, [%rd9];",
		"st.u32 [%rd0], 8; @%p1 ld.u32 %r1, [%rd0];",
		".local .b32 own; selp.u32 %r2, 8, 7, %p1; st.local.u32 [own], %r2; ld.local.u32 %r1, [own];",
		"st.u32 [%rd9], 8; @%p1 atom.exch.b32 %r1, [%rd9], 0;",
		"selp.u32 %r2, 7, 8, %p1; shfl.sync.bfly.b32 %r1, %r2, 1, 31, -1;",
		"@%p1 shfl.sync.idx.b32 %r1, 8, 1, 31, 0xaaaaaaaa;",
	} {
		j, got := snippet(t, 32, "", "and.b32 %r2, %r0, 1; setp.eq.u32 %p1, %r2, 1; mov.u32 %r1, 7;"+change+
			"setp.eq.u32 %p2, %r1, 8; @%p2 add.u32 %r1, %r1, 1; mul.lo.u32 %r1, %r1, 10; st.u32 [%rd9], %r1;")
		j.mustRun(t)
		require.Equal(t, slices.Repeat([]uint64{70, 90}, 16), got, change)
	}
}
