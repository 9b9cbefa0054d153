// The transpose. Atomic counters scatter the entries to their new rows in any
// order, and a merge sort then puts each row right. Its passes have a thread for
// each entry, which finds its own place, so a long row is shared by the whole grid.
#pragma once
#include "validate.cuh"

KERNEL count_columns(Rows rows, Matrix a, unsigned *counts) {
    each_row(rows, a, [=](const Row &row) { ENTRIES(k, row) atomicAdd(counts + a.columns[k], 1); });
}

KERNEL longest(unsigned n, const unsigned *counts, Totals totals) {
    unsigned most = 0;
    EACH(i, n) most = max(most, counts[i]);
    totals.finish<Max>(most);
}

// scatter starts with next equal to the new offsets, and notes each entry's new row in owner.
KERNEL scatter(Rows rows, Matrix a, Matrix to, unsigned *next, unsigned *owner) {
    each_staged_row(rows, a, [=](const Row &row, const Entries &e) {
        ENTRIES(k, row) {
            const unsigned j = e.column(k), p = atomicAdd(next + j, 1);
            to.columns[p] = row.i, to.values[p] = e.value(k), owner[p] = j;
        }
    });
}

// sort_runs sorts each run of `run` entries in a row, a power of two. If merge, its two halves are sorted already.
KERNEL sort_runs(unsigned entries, Matrix from, Matrix to, const unsigned *owner, unsigned run, unsigned merge) {
    EACH(k, entries) {
        const unsigned *row = from.offsets + owner[k], j = from.columns[k];
        const unsigned begin = k - ((k - row[0]) & (run - 1)), end = begin + min(run, row[1] - begin);
        unsigned p = begin;
        if (merge) {
            const unsigned mid = min(begin + run / 2, end);
            const bool low = k < mid;
            p = k - (low ? 0 : mid - begin) + count_below(from.columns, low ? mid : begin, low ? end : mid, j);
        } else {
#pragma unroll 4
            for (const unsigned *c = from.columns + begin; c < from.columns + end; c++) p += *c < j;
        }
        to.columns[p] = j, to.values[p] = from.values[k];
    }
}
