// The loop over rows, for kernels that read all their entries. Small teams would each pick at a
// different cache line, so a warp first copies its rows to shared memory, in whole lines.
#pragma once
#include "rows.cuh"

constexpr unsigned STAGED_ENTRIES = 320; // for a warp, whose rows have at most 256 on average

// Entries reads the columns and values of the rows that a warp has.
struct Entries {
    const unsigned *columns;
    const double *values;
    unsigned first;

    INLINE unsigned column(unsigned k) const { return columns[k - first]; }
    INLINE double value(unsigned k) const { return values[k - first]; }
};

// each_staged_row calls body(row, entries) with each of the first rows.n rows. Rows that do not fit are read where they lie.
template <class Body> INLINE void each_staged_row(Rows rows, const Matrix &a, Body body) {
    __shared__ unsigned columns[THREADS / WARP][STAGED_ENTRIES];
    __shared__ double values[THREADS / WARP][STAGED_ENTRIES];
    const unsigned warp = threadIdx.x / WARP;
    Entries entries;
    const auto stage = [&](const Row &row) {
        const unsigned first = __shfl_sync(ALL_LANES, row.begin, 0) / 8 * 8; // the start of a sector
        const unsigned count = __shfl_sync(ALL_LANES, row.end, WARP - 1) - first;
        entries = {a.columns, a.values, 0};
        if (count > STAGED_ENTRIES) return;
#pragma unroll 4
        for (unsigned k = threadIdx.x % WARP; k < count; k += WARP) columns[warp][k] = a.columns[first + k], values[warp][k] = a.values[first + k];
        entries = {columns[warp], values[warp], first};
        __syncwarp();
    };
    each_row(rows, a.offsets, nullptr, [&](const Row &row) { body(row, entries); }, stage);
}
