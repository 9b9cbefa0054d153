// Colouring by Jones and Plassmann's method. Once all its neighbours of higher
// priority have colours, a point takes the lowest that none of them has.
#pragma once
#include "reduce.cuh"
#include "rows.cuh"

struct Or {
    template <class T> static INLINE T of(T a, T b) { return a | b; }
};

// colour_round counts the points that are still undecided. t is the transpose of a.
KERNEL colour_round(Rows rows, Matrix a, Matrix t, double *next, const double *colour, Totals totals) {
    unsigned left = 0;
    each_row(rows, a, [&](const Row &row) {
        const Row back{row, row.i, t.offsets[row.i], t.offsets[row.i + 1]};
        const unsigned own = priority(row.i);
        double result = colour[row.i];
        LOOP (unsigned base = 0; result == UNDECIDED; base += 64) { // 64 colours at a time
            unsigned long long taken = 0;
            bool waits = false;
            const auto look = [&](const Row &side, const unsigned *columns) {
                ENTRIES(k, side) {
                    const unsigned j = columns[k];
                    if (j >= rows.n || priority(j) <= own) continue;
                    if ((waits = colour[j] == UNDECIDED)) break;
                    const unsigned bit = unsigned(colour[j]) - base;
                    if (bit < 64) taken |= 1ull << bit;
                }
            };
            look(row, a.columns);
            if (row.any(waits)) break;
            look(back, t.columns);
            if (row.any(waits)) break;
            taken = row.reduce<Or>(taken);
            if (~taken) result = base + __ffsll(~taken) - 1;
        }
        if (row.leads()) next[row.i] = result, left += result == UNDECIDED;
    });
    totals.finish<Sum>(left);
}

KERNEL mark_triangular(Rows rows, Graph g, const unsigned *colour, unsigned node_rows, unsigned upper) {
    each_row(rows, g, [=](const Row &row) {
        const unsigned own = colour[row.i / node_rows];
        ENTRIES(k, row) {
            const unsigned j = g.columns[k];
            g.marks[k] = Mark(j < rows.n && (upper ? colour[j / node_rows] > own : colour[j / node_rows] < own));
        }
    });
}
