//go:build !amd64

package cpu

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/work"
)

func barsInVectors(_ *csr.Graph, lo, _ int, _, _, _ []float64, _ float64) int { return lo }

func markInVectors(_ *csr.Graph, lo, _ int, _, _, _ []float64) int { return lo }

func smoothInVectors(*work.Scope, *csr.Graph, *csr.Matrix, float64) csr.Quick { return nil }
