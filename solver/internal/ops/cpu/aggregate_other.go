//go:build !amd64

package cpu

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/work"
)

func thresholdsSIMD(_ *csr.Graph, lo, _ int, _, _, _ []float64, _ float64) int { return lo }

func markSIMD(_ *csr.Graph, lo, _ int, _, _, _ []float64) int { return lo }

func smoothSIMD(*work.Scope, *csr.Graph, *csr.Matrix, float64) csr.FastRows { return nil }
