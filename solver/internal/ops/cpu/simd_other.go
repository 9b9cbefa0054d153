//go:build !amd64

package cpu

import (
	"github.com/weir/weir/solver/internal/csr"
	"github.com/weir/weir/solver/internal/ops"
	"github.com/weir/weir/solver/internal/work"
)

// Other processors have no vector code, so each of these leaves all the work to Go.

func axpbySIMD(_ *call, lo, _ int) int                                       { return lo }
func pointwiseSIMD(_ *call, lo, _ int) int                                   { return lo }
func dotSIMD(_, _ ops.Vec, lo, _ int) (int, float64)                         { return lo, 0 }
func spmvSIMD(_ *sell, _ *ops.Product, _ epilogue, lo, _ int) (int, float64) { return lo, 0 }
func nodesSIMD(_ *nodeSums, _ *compressed, _ []ops.Product, lo, _ int) int   { return lo }
func toSingle(single []float32, values []float64) bool                       { return toSinglePlain(single, values) }

func thresholdsSIMD(_ *csr.Graph, lo, _ int, _, _, _ []float64, _, _ float64) int { return lo }
func markSIMD(_ *csr.Graph, lo, _ int, _, _, _ []float64, _ float64) int          { return lo }
func smoothSIMD(*work.Scope, *csr.Graph, *csr.Matrix, float64) csr.FastRows       { return nil }
