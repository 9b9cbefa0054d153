package sim_test

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// byBytes applies f to each byte of the two words that the bytes_ kernels make for element i.
func byBytes(in []float64, i int, f func(a, b uint8) uint8) (word [4]uint8) {
	a, b := uint32(int32(in[i]))*0x9e3779b1, uint32(int32(in[i^1]))*0x85ebca6b
	for k := range word {
		word[k] = f(uint8(a>>(8*k)), uint8(b>>(8*k)))
	}
	return word
}

func packedBytes(f func(a, b uint8) uint8) func([]float64, int) float64 {
	return func(in []float64, i int) float64 {
		w := byBytes(in, i, f)
		return float64(uint32(w[0]) | uint32(w[1])<<8 | uint32(w[2])<<16 | uint32(w[3])<<24)
	}
}

func sumOver(n int, term func(j int) float64) (sum float64) {
	for j := range n {
		sum += term(j)
	}
	return sum
}

func onlyIf(cond bool, value func() float64) float64 {
	if !cond {
		return 0
	}
	return value()
}

// workloads gives element i of what each kernel of workloads.cu leaves.
var workloads = map[string]func(in []float64, i int) float64{
	"attention": func(in []float64, i int) float64 {
		weight := func(row int) float64 {
			return math.Exp(sumOver(32, func(j int) float64 { return in[i&^31+j] * in[32*row+j] / (128 * 128) }))
		}
		return sumOver(16, func(row int) float64 { return weight(row) * in[32*row+i%32] / 128 }) / sumOver(16, weight)
	},
	"quantized": func(in []float64, i int) float64 {
		w := uint32(int32(in[i])) * 0x9e3779b1
		dot := sumOver(4, func(k int) float64 { return float64(int8(w>>(8*k))) * float64(int8(w>>(24-8*k))) })
		return 2*(float64(w&15)-8) + 3*(float64(w>>16&15)-8) + 2 + dot
	},
	"bytes_saturated": packedBytes(func(a, b uint8) uint8 { return uint8(min(max(int(int8(a))+int(int8(b)), -128), 127)) }),
	"bytes_average":   packedBytes(func(a, b uint8) uint8 { return uint8((int(a) + int(b) + 1) / 2) }),
	"bytes_greater":   packedBytes(func(a, b uint8) uint8 { return uint8((int(int8(b)) - int(int8(a))) >> 16) }),
	"bytes_distance": func(in []float64, i int) float64 {
		w := byBytes(in, i, func(a, b uint8) uint8 { return max(a, b) - min(a, b) })
		return sumOver(4, func(k int) float64 { return float64(w[k]) })
	},
	"group_insert": func(in []float64, i int) float64 {
		return float64(len(slices.DeleteFunc(slices.Clone(in), func(x float64) bool { return int(x)+128 != i })))
	},
	"filter": func(in []float64, i int) float64 {
		kept := slices.DeleteFunc(slices.Clone(in[i&^127:][:128]), func(x float64) bool { return x <= 0 })
		return onlyIf(i%128 < len(kept), func() float64 { return kept[i%128] + 1000*float64(len(kept)) })
	},
	"fft": func(in []float64, i int) float64 {
		return sumOver(128, func(j int) float64 { return in[i&^127+j] * math.Cos(math.Pi*float64(i*j%128)/64) })
	},
	"special_functions": func(in []float64, i int) float64 {
		x, u := in[i], in[i]/129
		lgamma, _ := math.Lgamma(x + 129.5)
		return math.Sin(x*1e9) + math.Erfc(u) + lgamma + math.Pow(2+u, u) + math.Atan2(x, 3) + math.Cbrt(x) + math.Mod(x, 7.5) + math.Erfinv(u) +
			math.J0(x) + math.Log1p(u) + math.Hypot(x, 5) + math.Tanh(u) + math.Remainder(x, 6) + math.RoundToEven(x/2) + math.Gamma(u+2)
	},
	"modular": func(in []float64, i int) float64 {
		prime := new(big.Int).SetUint64(1<<64 - 59)
		return float64(new(big.Int).Exp(big.NewInt(int64(in[i])+200), big.NewInt(32), prime).Uint64() >> 12)
	},
	"virtual_calls":     func(in []float64, i int) float64 { return in[i] * []float64{0.5, in[i]}[int(in[i])&1] },
	"specialized_warps": func(in []float64, i int) float64 { return in[i^63] },
	"split_k": func(in []float64, i int) float64 {
		return onlyIf(i < 128, func() float64 { return sumOver(4, func(b int) float64 { return in[128*b+i] }) })
	},
	"work_queue": func(in []float64, i int) float64 { return in[max(i-1, i&^7)] },
	"volatile_tail": func(in []float64, i int) float64 {
		return onlyIf(i < 4, func() float64 { return sumOver(128, func(j int) float64 { return in[128*i+j] }) })
	},
	"gaps": func(in []float64, i int) float64 {
		sorted := func(i int) float64 { return slices.Sorted(slices.Values(in[i&^31:][:32]))[i%32] }
		return sorted(i) - onlyIf(i%128 > 0, func() float64 { return sorted(i - 1) })
	},
	"alignment": func(in []float64, i int) float64 {
		a, b, c := in[i], in[i^1], in[i^2]
		return max(a+b, c, 0) + 1000*min(a, b, c) + 1e6*max(a+b, c)
	},
	"cache_hints": func(in []float64, i int) float64 { return sumOver(4, func(j int) float64 { return in[i&^3+j] }) },
}

func TestNVCCWorkloadsAgreeWithGo(t *testing.T) {
	values := wholeNumbers[int32](512, 128)
	in := make([]float64, len(values))
	for i, v := range values {
		in[i] = float64(v)
	}
	eachBuild(t, "workloads.cu", func(t *testing.T, b *build) {
		assert.Len(t, b.kernels, len(workloads))
		shape := grid(4, 128)
		shape.SharedBytes = 256
		for _, name := range b.kernels {
			if _, err := b.module.Kernel(name); !assert.NoError(t, err) {
				continue
			}
			tolerance := map[string]float64{"attention": 1e-5, "fft": 1e-9, "special_functions": 1e-9}[name]
			for i, got := range run[float64](b, name, shape, len(in), []any{upload(b.lab, values)}) {
				if !assert.InDelta(t, workloads[name](in, i), got, tolerance, "element %d of %s", i, name) {
					break
				}
			}
			assert.Empty(t, b.Findings(), name)
		}
	})
}
