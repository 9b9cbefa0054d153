// Sums and products of matrices.
#pragma once
#include "build.cuh"

LARGE_KERNEL spadd(Build build, Matrix a, Matrix b) {
    build_rows(build, [=](Accumulator &row, unsigned i) {
        LOOP (unsigned term = 0; term < 2; term++) {
            const Matrix m = term ? b : a;
            row.add(m, 1, [=](unsigned) { return list_of(m, i, 1); });
        }
    });
}

// rows_named gives the rows of b that row i of a names, each with that entry of a.
INLINE auto rows_named(const Accumulator &row, const Matrix &a, unsigned i, const Matrix &b) {
    return [&row, &a, &b, begin = a.offsets[i]](unsigned u) { return list_of(b, a.columns[begin + u], row.counting ? 0 : a.values[begin + u]); };
}

LARGE_KERNEL spgemm(Build build, Matrix a, Matrix b) {
    build_rows(build, [=](Accumulator &row, unsigned i) { row.add(b, a.length(i), rows_named(row, a, i, b)); });
}

// coarse_edge_weights is a product with the largest weight, or zero, in place of the sum.
// The weights are a's or, if outer, b's, and then the diagonal is left out.
LARGE_KERNEL coarse_edge_weights(Build build, Matrix a, Matrix b, unsigned outer) {
    build_rows(build, [=](Accumulator &row, unsigned i) {
        row.merge<Max>(a.length(i), rows_named(row, a, i, b),
                       [=](unsigned k) { return outer && b.columns[k] == i ? NONE : b.columns[k]; },
                       [=](unsigned k, double weight) { return outer ? b.values[k] : fmax(weight, 0.0); });
    });
}
