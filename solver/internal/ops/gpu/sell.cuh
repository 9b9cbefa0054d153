// The copy of a matrix that SpMV reads: compressed rows, or SELL-C. A slice is
// WARP rows, padded to the longest and stored by columns, so that a warp with a
// row to each lane reads whole cache lines. Padding has the column NONE.
//
// Where lengths vary, each THREADS rows are first sorted by length (SELL-C-σ).
// A byte for each row then gives its place among those.
#pragma once
#include "reduce.cuh"
#include "staged.cuh"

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

// slice_size gives a slice that is too wide a size that no matrix can have.
INLINE unsigned slice_size(unsigned width) { return width > WIDEST_SLICE ? NONE : width * WARP; }

// slice_sizes has a thread for each row. Unless places is null, it sorts them, longest first.
KERNEL slice_sizes(unsigned n, const unsigned *offsets, unsigned *sizes, unsigned char *places) {
    __shared__ unsigned keys[THREADS];
    const unsigned first = blockIdx.x * THREADS, i = first + threadIdx.x, length = i < n ? offsets[i + 1] - offsets[i] : 0;
    if (!places) {
        const unsigned width = Team(WARP_SHIFT).reduce<Max>(length);
        if (i < n && i % WARP == 0) sizes[i / WARP] = slice_size(width);
        return;
    }
    const unsigned key = min(length, WIDEST_SLICE + 1) * THREADS + (THREADS - 1 - threadIdx.x); // ties keep their order
    keys[threadIdx.x] = key;
    __syncthreads();
    unsigned place = 0;
#pragma unroll 8
    for (unsigned other = 0; other < THREADS; other++) place += keys[other] > key;
    if (i >= n) return;
    places[i] = place;
    if (place % WARP == 0) sizes[(first + place) / WARP] = slice_size(length);
}

KERNEL round_values(unsigned n, float *to, const double *values, double scale) { EACH(i, n) to[i] = float(values[i] * scale); }

// to_sell fills in to, whose offsets are ready. If single, its values are floats.
KERNEL to_sell(Rows rows, Matrix a, unsigned cols, Matrix to, const unsigned char *places, double scale, unsigned sliced, unsigned single) {
    const auto store = [=](unsigned at, unsigned j, double v) {
        to.columns[at] = j;
        if (single) reinterpret_cast<float *>(to.values)[at] = float(v * scale);
        else to.values[at] = v;
    };
    each_staged_row(rows, a, [=](const Row &row, const Entries &e) {
        const unsigned stride = sliced ? WARP : 1, r = places ? row.i / THREADS * THREADS + places[row.i] : row.i;
        const unsigned first = sliced ? to.offsets[r / WARP] + r % WARP : to.offsets[r];
        const unsigned count = compact(row, [=](unsigned k) { return e.column(k) < cols; },
                                       [=](unsigned k, unsigned p) { store(first + p * stride, e.column(k), e.value(k)); });
        if (!sliced) return;
        const unsigned end = to.offsets[r / WARP + 1];
        LOOP (unsigned at = first + (count + row.lane) * WARP; at < end; at += row.lanes * WARP) store(at, NONE, 0);
    });
}
