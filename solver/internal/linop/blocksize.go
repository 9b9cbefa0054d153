package linop

import (
	"github.com/weir/weir/solver/internal/dist"
	"github.com/weir/weir/solver/internal/ops"
)

const (
	// largestGuess is the largest block size that GuessBlockSize tries.
	largestGuess = 8
	// maxPadding is the most values that the blocks may have for each entry. Most scalar stencils need twice.
	maxPadding = 1.15
	// The sample is so many runs of rows on each rank. It ends after two if they show no sign of blocks.
	sampleRuns, sampleRows = 12, 24
)

// GuessBlockSize returns the largest size of block that a sample of a scalar matrix's entries all but fills, or 1.
func (a *Assembled) GuessBlockSize() int {
	e := a.env.Sub()
	defer e.Close()
	var entries, values [largestGuess + 1]float64
	length := min(sampleRows, a.Rows)
	for run, promising := 0, false; run < sampleRuns && length > 0 && (run < 2 || promising); run++ {
		first := int(ops.Random(int64(run)) * float64(a.Rows-length))
		offsets := e.FetchInts(a.CSR.Offsets.Slice(first, first+length+1))
		if e.Failed() {
			break
		}
		columns := e.FetchInts(a.CSR.Columns.Slice(int(offsets[0]), int(offsets[length])))
		for n := 2; n <= largestGuess && !e.Failed(); n++ {
			for row := (n - first%n) % n; row+n <= length && a.Rows%n == 0; row += n {
				strip, nodes := columns[offsets[row]-offsets[0]:offsets[row+n]-offsets[0]], map[int64]bool{}
				for _, j := range strip {
					nodes[a.CSR.Halo.Global(j)/int64(n)] = true
				}
				entries[n] += float64(len(strip))
				values[n] += float64(len(nodes) * n * n)
				promising = promising || float64(len(nodes)*n*n) <= maxPadding*float64(len(strip))
			}
		}
	}
	for n := largestGuess; n > 1; n-- {
		if a.GlobalRows%n == 0 && dist.Sum(e, values[n]-maxPadding*entries[n]) < 0 && !dist.Any(e, a.Rows%n != 0) {
			return n
		}
	}
	return 1
}
