package ptx

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// variants returns the wrong and the right version of a text in which they differ as «wrong|right».
func variants(text string) (wrong, right string) {
	before, rest, found := strings.Cut(text, "«")
	if !found {
		return text, text
	}
	choice, after, _ := strings.Cut(rest, "»")
	a, b, _ := strings.Cut(choice, "|")
	wrong, right = variants(after)
	return before + a + wrong, before + b + right
}

// cells declares a shared word for each of 64 threads. %r1 points to the thread's own, and %r2 to that of the
// thread whose index differs by the given bits.
func cells(partner int) string {
	return fmt.Sprintf(".shared .b32 s[64]; mov.u32 %%r3, s; mad.lo.u32 %%r1, %%r0, 4, %%r3; xor.b32 %%r2, %%r1, %d; ", 4*partner)
}

func TestFaultsStopTheWrongKernelOnly(t *testing.T) {
	const first = "setp.eq.u32 %p1, %r0, 0; "
	for _, c := range []struct {
		name, declarations, body string
		kind                     FaultKind
		thread                   uint32
		says                     string
	}{
		{"past a buffer", "", "st.u32 [%rd9+«8|4»], 1;", IllegalAddress, 63, "write of 4 bytes at 0x100000200"},
		{"null", "", "ld.global.u8 %r1, [«0|%rd0»];", IllegalAddress, 0, "read of 1 bytes at 0x0"},
		{"wild", "", "ld.u8 %r1, [«-1|%rd0»];", IllegalAddress, 0, "0xffffffffffffffff"},
		{"misaligned", "", "mad.wide.u32 %rd1, %r0, «2|4», %rd0; ld.u32 %r1, [%rd1];", Misaligned, 1, "0x100000002"},
		{"misaligned vector", "", "ld.v2.u32 {%r1, %r2}, [%rd0+«4|8»];", Misaligned, 0, "8 bytes"},
		{"misaligned atomic", "", "red.add.u64 [%rd0+«4|8»], 1;", Misaligned, 0, "write"},
		{"into the next shared array", ".shared .b32 a[4], b[4];", "red.shared.or.b32 [«a+16|a+12»], 0; mov.u32 %r1, b;", IllegalAddress, 0, "offset 16 of shared variable a (16 bytes)"},
		{"before a shared array", "", cells(0) + "st.shared.u32 [%r1«-4|»], 0;", IllegalAddress, 0, "offset -4 of shared variable s"},
		{"past dynamic shared memory", ".extern .shared .b8 d[];", first + "@%p1 st.shared.u8 [d+«10|9»], 0;", IllegalAddress, 0, "dynamic shared memory (10 bytes)"},
		{"shared pointer used as global", "", cells(0) + "cvt.u64.u32 %rd1, %r1; cvta.shared.u64 %rd1, %rd1; st«.global|».u32 [%rd1], 0;", IllegalAddress, 0, "variable s"},
		{"past local memory", "", ".local .b32 a[4]; st.local.u32 [a+«16|12»], 0;", IllegalAddress, 0, "offset 16 of local memory"},
		{"past a constant", ".const .b32 c[2];", "ld.const.u32 %r1, [c+«8|4»];", IllegalAddress, 0, "const variable c"},
		{"store to a constant", ".const .b32 c;", "cvta.const.u64 %rd1, c; «st.u32 [%rd1], 0|ld.u32 %r1, [%rd1]»;", IllegalAddress, 0, "write"},
		{"past a global variable", ".global .b32 g;", "ld.global.u32 %r1, [g«+4|»];", IllegalAddress, 0, "global variable g"},
		{"past the parameters", "", "ld.param.u32 %r1, [buffer+«8|4»];", IllegalAddress, 0, "offset 8 of the parameters"},
		{"trap", "", "setp.eq.u32 %p1, %r0, «40|64»; @%p1 trap;", Trap, 40, "trap, by block (0,0,0), thread (40,0,0) at PTX line 6"},
		{"two barriers", "", "shr.u32 %r1, %r0, «5|6»; bar.sync %r1;", Deadlock, 0, "never reached by thread (32,0,0)"},
		{"barrier for too many", "", "bar.sync 1, «96|64»;", Deadlock, 0, "expects 96 threads"},
		{"barrier number", "", "bar.sync «16|15»;", Trap, 0, "barrier 16"},
		{"member at a barrier", "", first + "@%p1 bar.warp.sync «3|1»; bar.sync 0;", Deadlock, 0, "names thread (1,0,0)"},
		{"member at another kind of step", "", first + "@%p1 bar.warp.sync -1; @!%p1 «vote.sync.all.pred %p2, %p1,|bar.warp.sync» -1;", Deadlock, 0, "names thread (1,0,0)"},
		{"lane outside its mask", "", "shfl.sync.idx.b32 %r1, %r0, 0, 31, «0xffff|-1»;", Trap, 16, "own lane"},
		{"endless loop", "", "again: add.u32 %r0, %r0, «0|1»; setp.lt.u32 %p1, %r0, 999; @%p1 bra again;", Timeout, 32, "still running"},
		{"endless table branch", "", "t: .branchtargets again, out; again: brx.idx «0|1», t; out:", Timeout, 0, "still running"},
		{"past a branch table", "", "t: .branchtargets out; brx.idx «1|0», t; out:", IllegalAddress, 0, "entry 1"},
		{"bad function pointer", ".func f() { ret; }", "mov.u64 %rd1, «%rd0|f»; p: .callprototype _ (); call %rd1, (), p;", IllegalAddress, 0, "not the address of a function"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := func(body string) error {
				j, _ := snippet(t, 64, c.declarations, body)
				j.SharedBytes, j.Budget = 10, 50_000
				_, err := j.run()
				return err
			}
			wrong, right := variants(c.body)
			require.NoError(t, run(right))
			var f *Fault
			require.ErrorAs(t, run(wrong), &f)
			assert.Equal(t, c.kind, f.Kind)
			assert.Equal(t, bodyLine, f.Line)
			assert.Contains(t, f.Error(), c.says)
			if c.kind != Timeout {
				assert.Equal(t, [3]uint32{c.thread}, f.Thread)
			}
		})
	}
}

func TestEndlessRecursionOverflowsTheStack(t *testing.T) {
	j, _ := snippet(t, 1, ".func f() { call f; }", "call f;")
	_, err := j.run()
	require.ErrorContains(t, err, "the stack overflows in a call to f")
}

func TestAKernelRunsAgainAfterAFault(t *testing.T) {
	j, buffer := snippet(t, 64, "", "ld.u32 %r1, [%rd9]; setp.ne.u32 %p1, %r1, 0; @%p1 trap; bar.sync 0; st.u32 [%rd9+4], 1;")
	buffer[50] = 1
	_, err := j.run()
	require.Error(t, err)
	buffer[50] = 0
	j.mustRun(t)
	require.NotContains(t, buffer, uint64(0))
}

func TestRacesAreFoundOnEverySchedule(t *testing.T) {
	const (
		write = "st.shared.u32 [%r1], 1;"
		read  = "ld.shared.u32 %r4, [%r2];"
		ready = write + "bar.sync 0;"
		low   = "setp.lt.u32 %p1, %r0, 32;"
	)
	// The two accesses that race are on the body's first two lines.
	for name, body := range map[string]string{
		"read after write":      cells(32) + write + "«|bar.sync 0;»\n" + read,
		"write after read":      cells(32) + ready + read + "«|bar.sync 0;»\n" + write,
		"write after write":     cells(32) + write + "«|bar.sync 0;»\n st.shared.u32 [%r2], 2;",
		"within a warp":         cells(1) + write + "«|bar.warp.sync -1;»\n" + read,
		"syncwarp across warps": cells(32) + write + "«bar.warp.sync -1|bar.sync 0»;\n" + read,
		"shuffle is no barrier": cells(1) + write + "«shfl.sync.bfly.b32 %r5, %r0, 1, 31,|bar.warp.sync» -1;\n" + read,
		"other half of a warp":  cells(0) + write + "and.b32 %r5, %r0, 16; shl.b32 %r5, 0xffff, %r5; bar.warp.sync %r5; xor.b32 %r2, %r1, «64|32»;\n" + read,
		"one byte of a word":    cells(32) + ready + "st.shared.u8 [%r1+3], 1;\n ld.shared.u16 %r4, [%r2+«2|0»];",
		"one of many readers":   cells(0) + ready + "ld.shared.u32 %r4, [s]; «bar.warp.sync -1|bar.sync 0»; setp.eq.u32 %p1, %r0, 63;\n @%p1 st.shared.u32 [s], 1;",
		"atomic and plain":      cells(0) + ready + "red.shared.add.u32 [s], 1;\n «ld.shared.u32 %r4, [s]|atom.shared.or.b32 %r4, [s], 0»;",
		"volatile and plain":    cells(32) + ready + "st.volatile.shared.u32 [%r1], 2;\n ld«|.volatile».shared.u32 %r4, [%r2];",
		"generic address":       cells(32) + write + "cvt.u64.u32 %rd1, %r2; cvta.shared.u64 %rd1, %rd1; «|bar.sync 0;»\n ld.u32 %r4, [%rd1];",
		"arriving is not waiting": cells(32) + ready + low + "@%p1 " + write + "@%p1 «bar.sync|bar.arrive» 1, 64; @!%p1 «bar.arrive|bar.sync» 1, 64;\n" +
			"@!%p1 " + read,
		"flag without a fence": cells(32) + "st.shared.u32 [%r1], 0; bar.sync 0;" + low + "@%p1 bra wait;" + write + "«|membar.cta;» st.volatile.u32 [%rd0], 1; exit;\n" +
			"wait: ld.volatile.u32 %r5, [%rd0]; setp.eq.u32 %p2, %r5, 0; @%p2 bra wait;" + read,
	} {
		t.Run(name, func(t *testing.T) {
			wrong, right := variants(body)
			for seed := range uint64(4) {
				j, _ := snippet(t, 64, "", right)
				j.Seed = seed
				j.mustRun(t)

				j, _ = snippet(t, 64, "", wrong)
				j.Seed = seed
				hazards, err := j.run()
				require.NoError(t, err)
				var races []string
				for _, h := range hazards {
					if h.Kind == SharedRace {
						races = append(races, h.Text)
					}
				}
				require.Len(t, races, 1)
				require.Regexp(t, `thread \(\d+,0,0\) at PTX line (6\n.* thread .* 7|7\n.* thread .* 6)$`, races[0])
			}
		})
	}
}

func TestFreshSharedMemoryIsPoisonedAndReadingItIsReported(t *testing.T) {
	// Only the first block writes, and the second must not see that.
	j, got := snippet(t, 1, "", ".shared .b64 s; setp.eq.u32 %p1, %ctaid.x, 0; @%p1 st.shared.u64 [s], 1;\n ld.shared.u64 %rd1, [s]; @!%p1 st.u64 [%rd9], %rd1;")
	j.mustRun(t)
	j.Grid[0] = 2
	hazards, err := j.run()
	require.NoError(t, err)
	require.Len(t, hazards, 1)
	require.Equal(t, Unwritten, hazards[0].Kind)
	require.Equal(t, "nothing has written offset 0 of shared variable s (8 bytes)\n"+
		"    before the read by block (1,0,0), thread (0,0,0) at PTX line 7", hazards[0].Text)
	require.False(t, finite(asF64(got[0])))

	j.Detect = false
	j.mustRun(t)
}

func TestAMergeMayReadOneKeyAheadOfItsBound(t *testing.T) {
	const guard = "and.pred %p1, %p1, %p2;"
	for _, c := range []struct {
		offset, guard string
		hazards       int
	}{{"4", guard, 0}, {"8", guard, 1}, {"4", "", 1}} {
		j, _ := snippet(t, 1, "", ".shared .b32 s[4]; st.shared.u32 [s], 1; ld.shared.u32 %r1, [s+"+c.offset+"];"+
			"setp.lt.s32 %p1, %r1, 5; setp.ne.u32 %p2, %r0, 0;"+c.guard+"@%p1 st.u32 [%rd9], %r1;")
		hazards, err := j.run()
		require.NoError(t, err)
		require.Len(t, hazards, c.hazards, c)
	}
}

func TestExitedThreadsAreNotWaitedFor(t *testing.T) {
	j, got := snippet(t, 96, "", `setp.ge.u32 %p1, %r0, 40; @%p1 exit;
		bar.red.popc.u32 %r1, 0, !%p1; shfl.sync.down.b32 %r2, %r0, 1, 31, -1; st.v2.u32 [%rd9], {%r2, %r1};`)
	j.mustRun(t)
	require.Equal(t, []uint64{40<<32 | 39, 40<<32 | poisonWord, 0}, got[38:41])
}

func TestABlockMayWaitForAnyOtherOfItsWave(t *testing.T) {
	for _, setter := range []int{0, 1, waveBlocks - 1, waveBlocks} {
		j, _ := snippet(t, 1, "", fmt.Sprintf("setp.eq.u32 %%p1, %%ctaid.x, %d; @%%p1 st.volatile.u32 [%%rd0], 1;", setter)+
			"setp.ge.u32 %p1, %ctaid.x, 3; @%p1 exit; wait: ld.volatile.u32 %r1, [%rd0]; setp.eq.u32 %p2, %r1, 0; @%p2 bra wait;")
		j.Grid[0], j.Budget = waveBlocks+1, 1000
		_, err := j.run()
		if setter == waveBlocks {
			require.ErrorContains(t, err, "still running")
		} else {
			require.NoError(t, err)
		}
	}
}
