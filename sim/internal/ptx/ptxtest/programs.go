package ptxtest

import (
	_ "embed" // for the PTX
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata/programs.ptx
var programsPTX string

func recursion(t testing.TB, launch func(Launch)) {
	const n, width = 50, 12
	rows, got := between[int32](n*width, -500, 500), make([]float64, n)
	sorted := slices.Clone(rows)
	launch(oneBlock(programsPTX, "recursion", n, Buffer(rows), Buffer(got)))
	for i := range n {
		row := sorted[i*width:][:width]
		slices.Sort(row)
		ackermann := [3]int{i%5 + 1, i%5 + 2, 2*(i%5) + 3}[i%3]
		require.Equal(t, float64(row[0])+float64(row[0]+row[width-1])/2+width+float64(ackermann), got[i], "thread %d", i)
	}
	require.Equal(t, sorted, rows)
}

func bytecode(t testing.TB, launch func(Launch)) {
	const n, length = 70, 60
	codes, got := between[uint8](n*length, 0, 256), make([]uint32, n)
	launch(oneBlock(programsPTX, "bytecode", n, Value(int32(length)), Buffer(codes), Buffer(got)))
	for i := range n {
		ring, acc := [8]uint32{1, 2, 3, 4, 5, 6, 7, 8}, uint32(i)
		for pc := 0; pc < length && codes[i*length+pc] != 6; pc++ {
			code := uint32(codes[i*length+pc])
			arg := code >> 3
			switch code & 7 {
			case 0:
				acc += arg
			case 1:
				acc ^= ring[arg%8]
			case 2:
				ring[arg%8] = acc
			case 3:
				acc = [3]uint32{acc * acc, acc / 2, -acc}[arg%3]
			case 4:
				pc += int(acc & 1)
			case 5:
				acc = acc*31 + 7
			case 7:
				acc -= ring[acc%8]
			}
		}
		require.Equal(t, acc, got[i], "thread %d", i)
	}
}

func filter(t testing.TB, launch func(Launch)) {
	const n = 12 * 64
	f := struct {
		Shift    int8
		_        [7]byte
		Gain     float64
		Channels [3]int16
		_        [2]byte
		Size     int32
		_        [4]byte
	}{Shift: -3, Gain: 0.25, Channels: [3]int16{100, -200, 300}, Size: n}
	in, got, want := between[int16](n, -999, 999), make([]float64, n), make([]float64, n)
	launch(Launch{
		PTX: programsPTX, Kernel: "filter", Grid: [3]uint32{2, 3, 2}, Block: [3]uint32{8, 2, 4},
		Args: []Arg{Value(f), Buffer(in), Buffer(got)},
	})
	for i := range want {
		sum := 20 + int(f.Shift) + int(f.Channels[i%3])
		for k, tap := range []int{1, -4, 6, -4, 1} {
			sum += tap * int(in[min(max(i+k-2, 0), n-1)])
		}
		want[i] = f.Gain * float64(sum)
	}
	require.Equal(t, want, got)
}
