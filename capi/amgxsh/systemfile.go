//go:build linux && cgo

package main

// Reading a file, and cutting a rank's rows out of it. Every rank reads all of it.

import (
	"bufio"
	"os"
	"slices"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/sparse/mtx"
)

const binaryMagic = "%%NVAMGBinary"

// systemFile is what a file holds, with its missing vectors made up as AmgX does.
type systemFile struct {
	mode     mode
	parts    []*mtx.System // real, and imaginary if the file is complex
	n, block int
	noGuess  bool // a binary file had none
}

func readSystemFile(c *config, m mode, path string) (*systemFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, rcIOError.wrap(err)
	}
	defer file.Close() //nolint:errcheck // it is only read
	buffered := bufio.NewReader(file)
	start, _ := buffered.Peek(len(binaryMagic)) // any error comes again below
	isBinary := string(start) == binaryMagic
	re, im, err := mtx.ReadComplex(buffered)
	if err != nil {
		return nil, rcIOError.errorf("%s: %w", path, err)
	}
	f := &systemFile{mode: m, parts: []*mtx.System{re}, block: re.BlockSize, noGuess: isBinary && re.Guess == nil}
	if im != nil {
		f.parts = append(f.parts, im)
	}
	if block := whole(c.value("block_convert")); block > 0 {
		f.block = block
	}
	rows, cols := re.Matrix.Dims()
	f.n = rows / f.block
	switch {
	case len(f.parts) > m.matrix.parts():
		return nil, rcIOError.errorf("%s is complex, and the mode is real", path)
	case rows != cols || rows == 0 || rows%f.block != 0:
		return nil, rcIOError.errorf("%s: a matrix of %d×%d is not a square of %d×%[4]d blocks", path, rows, cols, f.block)
	}
	f.completeVectors(isSet(c.value("rhs_from_a")))
	return f, nil
}

// completeVectors makes a missing guess zero, and a missing b ones or else A·1.
func (f *systemFile) completeVectors(rhsFromA bool) {
	one := slices.Repeat([]float64{1}, f.n*f.block)
	for k, part := range f.parts {
		if part.Guess == nil {
			part.Guess = make([]float64, len(one))
		}
		if part.RHS != nil {
			continue
		}
		part.RHS = make([]float64, len(one))
		if rhsFromA {
			_ = part.Matrix.MulVec(part.RHS, one) // the lengths are right
		} else if k == 0 {
			copy(part.RHS, one)
		}
	}
}

// share is some block rows of a file. The columns are the file's, and the vectors are as widen has them.
type share struct {
	rows blockCSR
	b, x []float64
}

// shareOf returns the block rows that belong to a rank.
func (f *systemFile) shareOf(owners []int32, rank int) share {
	size, parts, a := f.block, f.mode.matrix.parts(), f.parts[0].Matrix
	area, apart := size*size*parts, f.parts[0].SeparateDiagonal
	s := share{rows: blockCSR{bx: size, by: size, offsets: []int32{0}}}
	var values, diagonal []float64
	var columns []int32
	for node, owner := range owners {
		if int(owner) != rank {
			continue
		}
		offsets := a.Offsets()[node*size:][:size+1]
		columns = columns[:0]
		for _, j := range a.Columns()[offsets[0]:offsets[size]] {
			if !apart || int(j)/size != node {
				columns = append(columns, j/int32(size))
			}
		}
		slices.Sort(columns)
		columns = slices.Compact(columns)
		s.rows.columns = append(s.rows.columns, columns...)
		s.rows.offsets = append(s.rows.offsets, int32(len(s.rows.columns)))
		blocks := extend(&values, len(columns)*area)
		var onDiagonal []float64
		if apart {
			onDiagonal = extend(&diagonal, area)
		}
		for i := range size {
			for k := offsets[i]; k < offsets[i+1]; k++ {
				j, block := int(a.Columns()[k]), onDiagonal
				if at, found := slices.BinarySearch(columns, int32(j/size)); found {
					block = blocks[at*area:]
				}
				for p, part := range f.parts {
					block[(i*size+j%size)*parts+p] = part.Matrix.Values()[k]
				}
			}
			b, x := extend(&s.b, parts), extend(&s.x, parts)
			for p, part := range f.parts {
				b[p], x[p] = part.RHS[node*size+i], part.Guess[node*size+i]
			}
		}
	}
	s.rows.values = narrow(f.mode.matrix, values)
	if apart {
		s.rows.diagonal = append([]byte{}, narrow(f.mode.matrix, diagonal)...)
	}
	return s
}

// extend appends n zeros to v, and returns them.
func extend(v *[]float64, n int) []float64 {
	*v = append(*v, make([]float64, n)...)
	return (*v)[len(*v)-n:]
}

// filePartition is the arguments that say which rank has each row of a file.
type filePartition struct {
	count, length int32
	vector        address
}

// owners returns the rank of each of n rows. With more parts than ranks, each rank takes as many in turn.
func (p filePartition) owners(ranks comm.Comm, n int) ([]int32, error) {
	size := ranks.Size()
	owners := make([]int32, n)
	if p.vector == 0 {
		for rank := range size {
			for i := rank * n / size; i < (rank+1)*n/size; i++ {
				owners[i] = int32(rank)
			}
		}
		return owners, agreeOnOwners(ranks, owners)
	}
	count := max(int(p.count), size)
	if int(p.length) != n || count%size != 0 {
		return nil, invalidf("a partition of %d rows into %d parts does not suit %d rows and %d ranks", p.length, p.count, n, size)
	}
	for i, part := range foreign.View[int32]("the partition vector", p.vector, n) {
		if part < 0 || int(part) >= count {
			return nil, invalidf("the partition vector gives row %d to part %d, and there are %d parts", i, part, count)
		}
		owners[i] = part / int32(count/size)
	}
	return owners, agreeOnOwners(ranks, owners)
}
