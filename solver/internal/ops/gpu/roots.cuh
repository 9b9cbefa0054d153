// ops.Aggregator. A point's owner is the root of its aggregate, or NONE while it is free.
#pragma once
#include "sweep.cuh"

KERNEL free_points(unsigned n, unsigned *owner) { EACH(i, n) owner[i] = NONE; }

// mis2_claim and mis2_win are a round of MIS-2 among the listed points. Each that may be a root stakes its priority
// on itself and its neighbours, and goes on the next list. One that holds all those stakes then has the points.
KERNEL mis2_claim(Rows rows, Graph g, const unsigned *list, unsigned n, const unsigned *owner, double share, unsigned *stakes,
                  unsigned *next, unsigned long long *count) {
    each_row(rows, g.offsets, list, [=](const Row &row) {
        if (owner[row.i] != NONE) return;
        unsigned links = 0, free = 0;
        bool has_ghost = false;
        ENTRIES(k, row) {
            if (!g.has(k, MUTUAL)) continue;
            const unsigned j = g.columns[k];
            if (j >= n) has_ghost = true;
            else links++, free += owner[j] == NONE;
        }
        links = row.sum(links), free = row.sum(free);
        const bool may = row.end - row.begin > g.dense_row ? !g.is_dirichlet(row.i) : links > 0 && free >= share * links;
        if (row.any(has_ghost) || !may) return;
        if (row.leads()) next[atomicAdd(count, 1)] = row.i, atomicMax(stakes + row.i, priority(row.i));
        ENTRIES(k, row) if (g.has(k, MUTUAL)) atomicMax(stakes + g.columns[k], priority(row.i));
    });
}

KERNEL mis2_win(Rows rows, Graph g, const unsigned *list, const unsigned *stakes, unsigned *owner) {
    each_row(rows, g.offsets, list, [=](const Row &row) {
        const unsigned own = priority(row.i);
        if (stakes[row.i] != own) return;
        bool beaten = false;
        ENTRIES(k, row) beaten |= g.has(k, MUTUAL) && stakes[g.columns[k]] != own;
        if (row.any(beaten)) return;
        if (row.leads()) owner[row.i] = row.i;
        ENTRIES(k, row) if (g.has(k, MUTUAL) && owner[g.columns[k]] == NONE) owner[g.columns[k]] = row.i;
    });
}

KERNEL count_roots(unsigned n, const unsigned *owner, unsigned *counts) { EACH(i, n) counts[i] = owner[i] == i; }

KERNEL label_owned(unsigned n, double *label, const unsigned *owner, const unsigned *offsets, double first) {
    EACH(i, n) if (owner[i] != NONE) label[i] = first + offsets[owner[i]];
}
