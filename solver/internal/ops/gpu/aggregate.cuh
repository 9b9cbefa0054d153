// The stages of ops.Aggregation.
#pragma once
#include "build.cuh"
#include "reduce.cuh"

KERNEL mis2_candidates(Rows rows, Graph g, unsigned mark, double *key, const double *label, double share, unsigned long long first,
           Totals totals) {
    unsigned candidates = 0;
    each_row(rows, g, [&](const Row &row) {
        bool may = label[row.i] == UNDECIDED;
        if (may && (row.end - row.begin <= g.dense_row || g.is_dirichlet(row.i))) {
            unsigned all = 0, free = 0;
            ENTRIES(k, row) if (g.has(k, mark) && g.columns[k] != row.i) all++, free += label[g.columns[k]] == UNDECIDED;
            all = row.sum(all), free = row.sum(free);
            may = all > 0 && free >= share * all;
        }
        if (row.leads()) key[row.i] = may ? hash_random(first + row.i) : 0, candidates += may;
    });
    totals.finish<Sum>(candidates);
}

// neighbourhood_max is the largest x of a point and its neighbours.
INLINE double neighbourhood_max(const Row &row, const Graph &g, unsigned mark, const double *x) {
    double top = x[row.i];
    ENTRIES(k, row) if (g.has(k, mark)) top = fmax(top, x[g.columns[k]]);
    return row.most(top);
}

KERNEL mis2_propagate(Rows rows, Graph g, unsigned mark, double *best, const double *key) {
    each_row(rows, g, [=](const Row &row) {
        const double top = neighbourhood_max(row, g, mark, key);
        if (row.leads()) best[row.i] = top;
    });
}

KERNEL mis2_select(Rows rows, Graph g, unsigned mark, double *label, const double *key, const double *best) {
    each_row(rows, g, [=](const Row &row) {
        const double own = key[row.i];
        if (own > 0 && own >= best[row.i] && own >= neighbourhood_max(row, g, mark, best) && row.leads()) label[row.i] = SELECTED;
    });
}

KERNEL join_aggregates(Rows rows, Graph g, unsigned mark, double *next, const double *label, const double *key) {
    each_row(rows, g, [=](const Row &row) {
        double result = label[row.i];
        if (result == UNDECIDED) {
            Best nearest;
            ENTRIES(k, row) {
                if (mark == ANY_ENTRY ? !(g.values[k] > 0) : !g.has(k, mark)) continue;
                const unsigned j = g.columns[k];
                if (label[j] >= 0 && (!key || key[j] > 0)) nearest.offer(fabs(g.values[k]), k);
            }
            nearest.agree(row);
            if (nearest.entry != NONE) result = label[g.columns[nearest.entry]];
        }
        if (row.leads()) next[row.i] = result;
    });
}

// The lists of smooth_prolongator are the row's own of t, and then one for each entry of g.
LARGE_KERNEL smooth_prolongator(Build build, Graph g, Matrix t, double omega) {
    build_rows(build, [=](Accumulator &row, unsigned i) {
        const unsigned own = t.length(i), begin = g.offsets[i], length = g.offsets[i + 1] - begin;
        const bool dense_row = length > g.dense_row, lumps = own == 1 && !row.counting;
        const double step = row.counting ? 0 : -omega / g.diagonal[i];
        double weak = 0;
        row.add(t, own == 0 ? 0 : dense_row ? 1 : 1 + length, [&](unsigned u) {
            const unsigned k = begin + u - 1, j = u == 0 ? i : g.columns[k];
            const bool kept = u == 0 || g.has(k, STRONG);
            if (!kept && (!lumps || j == i)) return List{};
            const List list = list_of(t, j, u == 0 ? (dense_row ? 1 : 1 - omega) : row.counting ? 0 : step * g.values[k]);
            if (!kept && list.end - list.begin == 1) weak += list.factor * t.values[list.begin];
            return kept ? list : List{};
        });
        if (!lumps || row.full()) return;
        weak = row.sum(weak);
        if (row.leads()) row.at(0) += weak;
    });
}
