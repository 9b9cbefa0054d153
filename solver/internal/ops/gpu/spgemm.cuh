// Sums and products of matrices.
#pragma once
#include "build.cuh"

KERNEL spadd(Build build, Matrix a, Matrix b) {
    build_rows(build, [=](Accumulator &row, unsigned i) {
        row.add(a, i, [] { return 1.0; });
        row.add(b, i, [] { return 1.0; });
    });
}

KERNEL spgemm(Build build, Matrix a, Matrix b) {
    build_rows(build, [=](Accumulator &row, unsigned i) {
        ROW_ENTRIES(k, a, i, row) row.add(b, a.columns[k], [=] { return a.values[k]; });
    });
}

// coarse_edge_weights is a product with the largest weight, or zero, in place of the sum.
// The weights are a's or, if outer, b's, and then the diagonal is left out.
KERNEL coarse_edge_weights(Build build, Matrix a, Matrix b, unsigned outer) {
    build_rows(build, [=](Accumulator &row, unsigned i) {
        ROW_ENTRIES(k, a, i, row) {
            const unsigned j = a.columns[k];
            row.merge<Max>(b.offsets[j], b.offsets[j + 1],
                           [=](unsigned p) { return outer && b.columns[p] == i ? NONE : b.columns[p]; },
                           [=](unsigned p) { return outer ? b.values[p] : fmax(a.values[k], 0.0); });
        }
    });
}
