package stress_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/buffer"
	"github.com/weir/weir/device"
	"github.com/weir/weir/internal/test/testenv"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/stack"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/stream"
)

// A program is steps on a few variables. It is written once, beside a model of
// plain slices, so each read knows the bytes that it must find on any stack.
type program []func(*machine)

const variables, lanes = 12, 5

// A machine runs a program. It orders the uses of data, as a user must, and
// leaves the order of allocations and frees to the stack.
type machine struct {
	t       *testing.T
	stack   *stack.Stack
	streams [lanes]*stream.Stream
	values  [variables]struct {
		*buffer.Buffer[byte]
		write stream.Mark
		reads []stream.Mark
	}
}

func (m *machine) ok(err error) { require.NoError(m.t, err) }

func (m *machine) mark(s *stream.Stream) stream.Mark {
	mark, err := s.Mark()
	m.ok(err)
	return mark
}

func (m *machine) read(v int, s *stream.Stream, fn func(*buffer.Buffer[byte])) {
	value := &m.values[v]
	m.ok(s.WaitMark(value.write))
	fn(value.Buffer)
	value.reads = append(value.reads, m.mark(s))
}

func (m *machine) write(v int, s *stream.Stream, fn func(*buffer.Buffer[byte]) error) {
	value := &m.values[v]
	for _, use := range append(value.reads, value.write) {
		m.ok(s.WaitMark(use))
	}
	m.ok(fn(value.Buffer))
	value.write, value.reads = m.mark(s), nil
}

// replace frees a variable's buffer, under whatever work is pending, and makes it another.
func (m *machine) replace(v int, s *stream.Stream, construct func() (*buffer.Buffer[byte], error)) {
	value := &m.values[v]
	m.ok(value.Close())
	b, err := construct()
	m.ok(err)
	value.Buffer, value.write, value.reads = b, m.mark(s), nil
}

func (m *machine) open(lane int) {
	d := m.stack.Space().Device
	switch lane {
	case 0:
		m.streams[lane] = stream.Default(d)
	case 1:
		m.streams[lane] = testenv.Stream(m.t, d, stream.Blocking())
	default:
		m.streams[lane] = testenv.Stream(m.t, d)
	}
}

// A writer draws a program.
type writer struct {
	*rand.Rand
	model [variables][]byte
}

func (w *writer) data(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(w.Uint32())
	}
	return data
}

func (w *writer) size() int { return w.IntN(1 << w.IntN(15)) }

func (w *writer) create(v, lane int) func(*machine) {
	data := w.data(w.size())
	w.model[v] = slices.Clone(data)
	return func(m *machine) {
		s := m.streams[lane]
		m.replace(v, s, func() (*buffer.Buffer[byte], error) { return buffer.From(data, s, m.stack) })
	}
}

func (w *writer) check(v, lane int) func(*machine) {
	want := slices.Clone(w.model[v])
	return func(m *machine) {
		got := make([]byte, len(want))
		m.read(v, m.streams[lane], func(b *buffer.Buffer[byte]) { m.ok(b.CopyTo(m.t.Context(), got, m.streams[lane])) })
		require.Equal(m.t, want, got)
	}
}

func (w *writer) step() func(*machine) {
	v, lane := w.IntN(variables), w.IntN(lanes)
	from := (v + 1 + w.IntN(variables-1)) % variables
	writing := func(fn func(*machine, *buffer.Buffer[byte], *stream.Stream) error) func(*machine) {
		return func(m *machine) {
			m.write(v, m.streams[lane], func(b *buffer.Buffer[byte]) error { return fn(m, b, m.streams[lane]) })
		}
	}
	switch kind := w.IntN(20); {
	case kind < 5:
		return w.create(v, lane)
	case kind < 9:
		w.model[v] = slices.Clone(w.model[from])
		return func(m *machine) {
			s := m.streams[lane]
			m.read(from, s, func(b *buffer.Buffer[byte]) {
				m.replace(v, s, func() (*buffer.Buffer[byte], error) { return b.Clone(s, nil) })
			})
		}
	case kind < 12:
		n := w.IntN(1 + min(len(w.model[v]), len(w.model[from])))
		to, at := w.IntN(1+len(w.model[v])-n), w.IntN(1+len(w.model[from])-n)
		copy(w.model[v][to:], w.model[from][at:at+n])
		return writing(func(m *machine, dst *buffer.Buffer[byte], s *stream.Stream) error {
			m.read(from, s, func(src *buffer.Buffer[byte]) { m.ok(buffer.Copy(dst, to, src, at, n, s)) })
			return nil
		})
	case kind < 15:
		n := w.size()
		kept := min(n, len(w.model[v]))
		tail := w.data(n - kept)
		w.model[v] = append(w.model[v][:kept], tail...)
		return writing(func(m *machine, b *buffer.Buffer[byte], s *stream.Stream) error {
			m.ok(b.Resize(n, s))
			m.ok(b.CopyFromAt(m.t.Context(), tail, kept, s))
			return b.Shrink(s)
		})
	case kind < 16:
		value := w.data(1)
		w.model[v] = bytes.Repeat(value, len(w.model[v]))
		return writing(func(_ *machine, b *buffer.Buffer[byte], s *stream.Stream) error { return b.Fill(value[0], s) })
	case kind < 17:
		return func(m *machine) {
			m.ok(m.streams[lane].Close())
			m.open(lane)
		}
	case kind < 18:
		return func(m *machine) {
			if r, ok := mr.As[mr.Trimmer](m.stack); ok {
				_, err := r.Trim(0)
				m.ok(err)
			}
		}
	}
	return w.check(v, lane)
}

func newProgram(seed uint64, steps int) (p program) {
	w := &writer{Rand: rand.New(rand.NewPCG(seed, 0))}
	for v := range variables {
		p = append(p, w.create(v, v%lanes))
	}
	for range steps {
		p = append(p, w.step())
	}
	for v := range variables {
		p = append(p, w.check(v, v%lanes))
	}
	return p
}

func (p program) run(t *testing.T, d *device.Device, spec string) {
	st, err := stack.Build(d, strings.ReplaceAll(spec, "LOG", `"`+filepath.Join(t.TempDir(), "log.csv")+`"`))
	m := &machine{t: t, stack: testenv.Keep(t, st, err)}
	for lane := range lanes {
		m.open(lane)
	}
	for _, step := range p {
		step(m)
	}
	for _, value := range m.values {
		m.ok(value.Close())
	}
}

func TestLongOneRandomProgramGivesTheModelsBytesOnEveryStack(t *testing.T) {
	for seed := range uint64(testenv.Rounds(2, 20)) {
		p := newProgram(seed, testenv.Rounds(150, 500))
		for _, spec := range []string{
			"device", "virtual", "async", "managed", "pinned",
			"pool", "arena", "binning", "fixed(size=16KiB)", "aligned(to=4KiB)", "limit(max=1MiB)", "stats", "track", "guard",
			"prefetch > managed", "log(path=LOG) > pool", "pool(max=384KiB)", "arena(max=512KiB, superblock=32KiB)",
			"pool > pool", "pool > virtual", "pool > async", "pool > pinned", "arena > pool > async", "binning > pool > virtual",
			"fixed(size=16KiB) > arena", "guard > arena", "track > stats > aligned(to=1KiB) > binning > pool",
		} {
			t.Run(fmt.Sprintf("seed=%d/%s", seed, spec), func(t *testing.T) {
				if seed > 0 {
					p.run(t, sim.Test(t, sim.Options{Seed: seed}).Device(0), spec)
					return
				}
				testenv.Each(t, func(t *testing.T, d *device.Device) {
					if d.Info().Host && strings.Contains(spec, "async") {
						t.Skip("host has no driver pool")
					}
					p.run(t, d, spec)
				})
			})
		}
	}
}
