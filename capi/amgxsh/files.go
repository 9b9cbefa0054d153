//go:build linux && cgo

package main

// Files to and from a matrix and its vectors. A call on one rank is the distributed one, with a communicator of one.

import "C"

import (
	"bytes"
	"cmp"
	"os"

	"github.com/weir/weir/capi/internal/foreign"
	"github.com/weir/weir/comm"
	"github.com/weir/weir/sparse/mtx"
)

// optionalVectors is vectorPair for handles that may be NULL.
func optionalVectors(o resident, hb, hx handle) (b, x *vector, err error) {
	if hb != 0 {
		b, err = beside[*vector](o, hb)
	}
	if hx != 0 && err == nil {
		x, err = beside[*vector](o, hx)
	}
	return b, x, err
}

// read is collective.
func (A *matrix) read(ranks comm.Comm, hb, hx handle, path address, p filePartition) error {
	var s share
	var l layout
	err := together(ranks, func() error {
		b, x, err := optionalVectors(A.resident, hb, hx)
		if err != nil {
			return err
		}
		f, err := readSystemFile(A.r.config, A.mode, foreign.String("path", path))
		if err != nil {
			return err
		}
		owners, err := p.owners(ranks, f.n)
		if err != nil {
			return err
		}
		s = f.shareOf(owners, ranks.Rank())
		places, _, err := positions(owners, ranks.Size())
		if err != nil {
			return err
		}
		s.rows.renumber(places)
		if f.noGuess && ranks.Size() == 1 {
			s.x = nil
		}
		if l, _, err = newLayout(ranks, s.rows); err == nil && b != nil {
			err = b.set(f.block, s.b)
		}
		if err == nil && x != nil {
			err = x.set(f.block, s.x)
		}
		return err
	})
	if err != nil {
		return err
	}
	return A.assignGlobal(s.rows, l)
}

// write is collective. The partition gives the rows their numbers in the file.
func (A *matrix) write(hb, hx handle, path address, p filePartition) error {
	return together(A.ranks, func() error {
		b, x, err := optionalVectors(A.resident, hb, hx)
		if err != nil {
			return err
		}
		names, err := A.rowNames(p)
		if err != nil {
			return err
		}
		matrices, err := A.whole(names)
		if err != nil {
			return err
		}
		rhs, err := A.wholeVector("b", b, names)
		if err != nil {
			return err
		}
		guess, err := A.wholeVector("x", x, names)
		if err != nil || A.ranks.Rank() != 0 {
			return err
		}
		var parts [2]*mtx.System
		for k, m := range matrices {
			parts[k] = &mtx.System{Matrix: m, RHS: rhs[k], Guess: guess[k], BlockSize: A.rows.bx, SeparateDiagonal: A.rows.diagonal != nil}
		}
		write := mtx.WriteSystem
		if A.r.config.current().Value("matrix_writer") == "binary" {
			write = mtx.WriteBinary
		}
		var contents bytes.Buffer // so that a refusal leaves any old file as it is
		if err := write(&contents, parts[0], parts[1]); err != nil {
			return err
		}
		return rcIOError.wrap(os.WriteFile(foreign.String("path", path), contents.Bytes(), 0o666))
	})
}

// rowNames returns the number that p gives to each row of the layout, or nil if p has no vector.
func (A *matrix) rowNames(p filePartition) ([]int32, error) {
	if err := agree(A.ranks, "whether there is a partition vector", int(min(p.vector, 1))); err != nil || p.vector == 0 || A.ranks.Size() == 1 {
		return nil, err
	}
	owners, err := p.owners(A.ranks, A.total)
	if err != nil {
		return nil, err
	}
	places, starts, err := positions(owners, A.ranks.Size())
	if rank := A.ranks.Rank(); err != nil || int(starts[rank+1]-starts[rank]) != A.rows.n() {
		return nil, cmp.Or(err, invalidf("the partition vector does not give this rank its %d rows", A.rows.n()))
	}
	names := make([]int32, len(places))
	for i, place := range places {
		names[place] = int32(i)
	}
	return names, nil
}

//export AMGX_read_system
func AMGX_read_system(h, b, x handle, path address) code {
	return with(h, func(A *matrix) error { return A.read(A.r.alone, b, x, path, filePartition{}) })
}

//export AMGX_read_system_distributed
func AMGX_read_system_distributed(h, b, x handle, path address, _depth, count int32, _sizes address, length int32, vector address) code {
	return with(h, func(A *matrix) error { return A.read(A.r.ranks, b, x, path, filePartition{count, length, vector}) })
}

//export AMGX_write_system
func AMGX_write_system(h, b, x handle, path address) code {
	return with(h, func(A *matrix) error {
		if A.ranks.Size() > 1 {
			return invalidf("the matrix is distributed: call AMGX_write_system_distributed on every rank")
		}
		return A.write(b, x, path, filePartition{})
	})
}

//export AMGX_write_system_distributed
func AMGX_write_system_distributed(h, b, x handle, path address, _depth, count int32, _sizes address, length int32, vector address) code {
	return with(h, func(A *matrix) error { return A.write(b, x, path, filePartition{count, length, vector}) })
}
