//go:build linux && cgo

package main

// Files to and from a matrix and its vectors. A call on one rank is the distributed one, with a communicator of one.

import "C"

import (
	"bytes"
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
func (m *matrix) read(ranks comm.Comm, hb, hx handle, path address, p filePartition) error {
	var s share
	var l layout
	err := together(ranks, func() error {
		b, x, err := optionalVectors(m.resident, hb, hx)
		if err != nil {
			return err
		}
		f, err := readSystemFile(m.r.config, m.mode, foreign.String("path", path))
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
		if f.noGuess && ranks == m.r.alone {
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
	return m.assignGlobal(s.rows, l)
}

// write is collective. The partition gives the rows their numbers in the file.
func (m *matrix) write(hb, hx handle, path address, p filePartition) error {
	return together(m.ranks, func() error {
		b, x, err := optionalVectors(m.resident, hb, hx)
		if err != nil {
			return err
		}
		names, err := m.rowNames(p)
		if err != nil {
			return err
		}
		matrices, err := m.whole(names)
		if err != nil {
			return err
		}
		rhs, err := m.wholeVector("b", b, names)
		if err != nil {
			return err
		}
		guess, err := m.wholeVector("x", x, names)
		if err != nil || m.ranks.Rank() != 0 {
			return err
		}
		var parts [2]*mtx.System
		for k, part := range matrices {
			parts[k] = &mtx.System{Matrix: part, RHS: rhs[k], Guess: guess[k], BlockSize: m.rows.bx, SeparateDiagonal: m.rows.diagonal != nil}
		}
		write := mtx.WriteSystem
		if m.r.config.value("matrix_writer") == "binary" {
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
func (m *matrix) rowNames(p filePartition) ([]int32, error) {
	if err := agree(m.ranks, "whether there is a partition vector", int(min(p.vector, 1))); err != nil || p.vector == 0 || m.ranks.Size() == 1 {
		return nil, err
	}
	owners, err := p.owners(m.ranks, m.total)
	if err != nil {
		return nil, err
	}
	places, starts, err := positions(owners, m.ranks.Size())
	if err != nil {
		return nil, err
	}
	if rank := m.ranks.Rank(); int(starts[rank+1]-starts[rank]) != m.rows.n() {
		return nil, invalidf("the partition vector does not give this rank its %d rows", m.rows.n())
	}
	names := make([]int32, len(places))
	for i, place := range places {
		names[place] = int32(i)
	}
	return names, nil
}

//export AMGX_read_system
func AMGX_read_system(h, b, x handle, path address) code {
	return with(h, func(m *matrix) error { return m.read(m.r.alone, b, x, path, filePartition{}) })
}

//export AMGX_read_system_distributed
func AMGX_read_system_distributed(h, b, x handle, path address, _depth, count int32, _sizes address, length int32, vector address) code {
	return with(h, func(m *matrix) error { return m.read(m.r.ranks, b, x, path, filePartition{count, length, vector}) })
}

//export AMGX_write_system
func AMGX_write_system(h, b, x handle, path address) code {
	return with(h, func(m *matrix) error {
		if m.ranks.Size() > 1 {
			return invalidf("the matrix is distributed: call AMGX_write_system_distributed on every rank")
		}
		return m.write(b, x, path, filePartition{})
	})
}

//export AMGX_write_system_distributed
func AMGX_write_system_distributed(h, b, x handle, path address, _depth, count int32, _sizes address, length int32, vector address) code {
	return with(h, func(m *matrix) error { return m.write(b, x, path, filePartition{count, length, vector}) })
}
