// The copy of a matrix that SpMV reads: compressed rows, or SELL-C. A slice is
// WARP rows, padded to the longest and stored by columns, so that a warp with a
// row to each lane reads whole cache lines. Padding has the column NONE.
#pragma once
#include "reduce.cuh"
#include "rows.cuh"

constexpr unsigned WIDEST_SLICE = 256; // one thread would hold up the rest on a longer row

// extremes finds the largest magnitude, and the inverse of the smallest that is not zero.
KERNEL extremes(unsigned n, const double *x, Totals totals) {
    double most = 0, least = INFINITY;
    EACH(i, n) {
        const double v = fabs(x[i]);
        most = fmax(most, v);
        if (v != 0) least = fmin(least, v);
    }
    totals.finish<Max>(most, 0);
    totals.finish<Max>(1 / least, 1);
}

KERNEL row_lengths(Rows rows, Matrix a, unsigned cols, unsigned *lengths) {
    each_row(rows, a, [=](const Row &row) {
        unsigned count = 0;
        ENTRIES(k, row) count += a.columns[k] < cols;
        count = row.sum(count);
        if (row.leads()) lengths[row.i] = count;
    });
}

// slice_sizes gives a slice that is too wide a size that no matrix can have.
KERNEL slice_sizes(unsigned slices, unsigned n, const unsigned *lengths, unsigned *sizes) {
    EACH(s, slices) {
        unsigned width = 0;
        LOOP (unsigned i = s * WARP; i < min(n, (s + 1) * WARP); i++) width = max(width, lengths[i]);
        sizes[s] = width > WIDEST_SLICE ? NONE : width * WARP;
    }
}

KERNEL round_values(unsigned n, float *to, const double *values, double scale) { EACH(i, n) to[i] = float(values[i] * scale); }

// to_sell fills in to, whose offsets are ready. If single, its values are floats.
KERNEL to_sell(Rows rows, Matrix a, unsigned cols, Matrix to, double scale, unsigned sliced, unsigned single) {
    const auto store = [=](unsigned at, unsigned j, double v) {
        to.columns[at] = j;
        if (single) reinterpret_cast<float *>(to.values)[at] = float(v * scale);
        else to.values[at] = v;
    };
    each_row(rows, a, [=](const Row &row) {
        const unsigned stride = sliced ? WARP : 1;
        const unsigned first = sliced ? to.offsets[row.i / WARP] + row.i % WARP : to.offsets[row.i];
        const unsigned count = compact(row, [=](unsigned k) { return a.columns[k] < cols; },
                                       [=](unsigned k, unsigned p) { store(first + p * stride, a.columns[k], a.values[k]); });
        if (!sliced) return;
        const unsigned end = to.offsets[row.i / WARP + 1];
        LOOP (unsigned at = first + (count + row.lane) * WARP; at < end; at += row.lanes * WARP) store(at, NONE, 0);
    });
}
