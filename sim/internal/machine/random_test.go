package machine_test

import (
	"math/big"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/cuda"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/sim/internal/race"
)

// A program is random work, with a plain model of its order: each place holds
// the whole set of accesses that come before it.
type program struct {
	*rig
	random   *rand.Rand
	memory   uintptr
	want     [programBytes]byte
	streams  []*modelStream // the first is legacy
	blocking big.Int        // before the end of some blocking stream
	host     big.Int
	accesses []modelAccess
	mistakes int // how many racing steps it may still take
	raced    bool
}

const programBytes = 32

type modelStream struct {
	handle   uintptr
	blocking bool
	before   big.Int
}

type modelAccess struct {
	lo, hi int
	write  bool
}

// before returns what the next action on s would come after.
func (p *program) before(s *modelStream) *big.Int {
	set := new(big.Int).Or(&s.before, &p.host)
	if s == p.streams[0] {
		set.Or(set, &p.blocking)
	} else if s.blocking {
		set.Or(set, &p.streams[0].before)
	}
	return set
}

// act notes an action on s that also comes after extra, and returns the point after it.
func (p *program) act(s *modelStream, extra *big.Int) *big.Int {
	s.before.Or(p.before(s), extra)
	if s.blocking {
		p.blocking.Or(&p.blocking, &s.before)
	}
	return new(big.Int).Set(&s.before)
}

// access reports whether the program goes on to make these accesses on s.
func (p *program) access(s *modelStream, all ...modelAccess) bool {
	before, races := p.before(s), false
	for i, old := range p.accesses {
		races = races || before.Bit(i) == 0 && slices.ContainsFunc(all, func(a modelAccess) bool {
			return a.lo < old.hi && old.lo < a.hi && (a.write || old.write)
		})
	}
	if races {
		if p.mistakes == 0 || p.random.IntN(10) > 0 {
			return false
		}
		p.mistakes, p.raced = p.mistakes-1, true
	}
	for _, a := range all {
		before.SetBit(before, len(p.accesses), 1)
		p.accesses = append(p.accesses, a)
	}
	p.act(s, before)
	return true
}

func (p *program) newStream() *modelStream {
	if p.random.IntN(2) == 0 {
		return &modelStream{handle: p.rig.blocking(), blocking: true}
	}
	return &modelStream{handle: p.stream()}
}

func (p *program) run(steps int) {
	type event struct {
		handle uintptr
		before *big.Int
	}
	events := []event{{p.event(), new(big.Int)}, {p.event(), new(big.Int)}, {p.event(), new(big.Int)}}
	for range steps {
		i, e := p.random.IntN(len(p.streams)), &events[p.random.IntN(len(events))]
		s, n := p.streams[i], 1+p.random.IntN(6)
		dst, src := p.random.IntN(programBytes-n), p.random.IntN(programBytes-n)
		switch choice := p.random.IntN(16); {
		case choice < 3 && p.access(s, modelAccess{dst, dst + n, true}):
			value := byte(p.random.Uint32())
			p.fill(p.memory+uintptr(dst), uintptr(n), value, s.handle)
			copy(p.want[dst:], slices.Repeat([]byte{value}, n))
		case choice < 7 && max(dst-src, src-dst) >= n && p.access(s, modelAccess{dst, dst + n, true}, modelAccess{src, src + n, false}):
			p.copy(p.memory+uintptr(dst), p.memory+uintptr(src), uintptr(n), s.handle)
			copy(p.want[dst:], p.want[src:src+n])
		case choice < 10:
			p.do(cuda.EventRecord, e.handle, s.handle)
			e.before = p.act(s, new(big.Int))
		case choice < 14:
			p.wait(s.handle, e.handle)
			p.act(s, e.before)
		case choice < 15:
			require.Equal(p.t, cuda.Success, p.poll(e.handle))
			p.host.Or(&p.host, e.before)
		case i > 1:
			p.do(cuda.StreamDestroy, s.handle)
			p.streams[i] = p.newStream()
		}
	}
}

func TestTheDetectorAgreesWithAPlainModelOnRandomPrograms(t *testing.T) {
	racy := 0
	for number := range uint64(300) {
		for _, seed := range []uint64{0, number + 1} {
			r := newRig(t, seed)
			p := &program{rig: r, random: rand.New(rand.NewPCG(number, 0)), memory: r.pinned(programBytes), mistakes: int(number % 2)}
			p.streams = []*modelStream{{handle: legacy}, {handle: cuda.StreamPerThread, blocking: true}, p.newStream(), p.newStream(), p.newStream()}
			p.run(200)
			found := r.Findings()
			require.Equal(t, p.raced, len(found) > 0, "program %d, seed %d: %v", number, seed, found)
			if p.raced {
				require.Equal(t, race.Race, found[0].Kind)
				racy++
			} else {
				require.Equal(t, p.want[:], bytesAt(p.memory, programBytes), "program %d, seed %d", number, seed)
			}
		}
	}
	require.Greater(t, racy, 200)
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Each round hands a block on to a new stream, as a pool would. In the first
// case the host never waits, so nothing but the simulator's own limits helps it.
func TestLongRunOfStreamsComingAndGoingKeepsMemoryFlat(t *testing.T) {
	for name, syncEvery := range map[string]int{"never waiting": 1 << 30, "waiting at times": 7} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 0)
			o, x, e := r.Observer(0), r.alloc(1<<16), r.event()
			round := func(i int) {
				s, at, n := r.get(cuda.StreamCreateWithPriority, uintptr(i%2), 0), x+uintptr(i%61)*256, 1+i%999
				r.wait(s, e)
				o.Allocated(uint64(at), n)
				r.fill(at, uintptr(n), 1, s)
				o.Freed(uint64(at), n, []any{o.Stream(driver.Stream(s))})
				r.do(cuda.EventRecord, e, s)
				r.do(cuda.StreamDestroy, s)
				if (i+1)%syncEvery == 0 {
					r.poll(e)
				}
			}
			// The simulator remembers who last freed each byte. How many blocks that names rises
			// and falls with the pattern of places and sizes, so a long run compares like phases.
			const period = 61 * 999
			warm := testenv.Rounds(2000, period)
			var before int
			for i := range warm + testenv.Rounds(4000, 2*period) {
				round(i)
				if i == warm {
					before = heapBytes()
				}
			}
			require.Less(t, heapBytes()-before, 256<<10)
			r.found()
		})
	}
}
