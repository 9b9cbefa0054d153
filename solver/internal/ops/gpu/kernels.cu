// The kernels of a set-up, and those of a solve in float64. single.cu and complex.cu are the
// modules for the other types. ../kernels.go and ../stages.go state what each kernel computes.
//
// Every kernel runs in blocks of THREADS threads, and no block waits for another.
// Indices are unsigned: sizes are below 2^31, so adding a stride cannot wrap. A
// parameter is a whole number of 8-byte words, or one unsigned: see launch.go.

using Real = double; // what a vector holds

#include "vector.cuh"
#include "spmv.cuh"
#include "sell.cuh"
#include "validate.cuh"

#include "scan.cuh"
#include "select.cuh"
#include "transpose.cuh"
#include "spgemm.cuh"
#include "colour.cuh"
#include "blocks.cuh"
#include "factor.cuh"
#include "strength.cuh"
#include "aggregate.cuh"
#include "roots.cuh"
#include "classical.cuh"
#include "matching.cuh"
