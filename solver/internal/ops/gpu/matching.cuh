// The stages of ops.Matching.
#pragma once
#include "rows.cuh"

// jitter is ops.Jitter.
INLINE double jitter(double i, double j) {
    return 1 + hash_random((unsigned long long)fmin(i, j) << 24 ^ (unsigned long long)fmax(i, j)) / 8;
}

// edge_weights marks the entries that EdgeWeights keeps, and gives those their weights.
KERNEL edge_weights(Rows rows, Graph g, double *weights, double *label, unsigned is_signed) {
    each_row(rows, g, [=](const Row &row) {
        const double d = g.diagonal[row.i];
        if (label && row.leads()) label[row.i] = d == 0 ? EXCLUDED : UNDECIDED;
        ENTRIES(k, row) {
            const unsigned j = g.columns[k];
            const bool keep = j != row.i && d != 0 && !g.is_dirichlet(j);
            g.marks[k] = Mark(keep);
            if (keep) weights[k] = is_signed ? -g.values[k] / d : fabs(g.values[k]) / fmax(fabs(d), fabs(g.diagonal[j]));
        }
    });
}

KERNEL match_propose(Rows rows, Matrix w, double *choice, const double *label, const double *id) {
    each_row(rows, w, [=](const Row &row) {
        Best partner;
        if (label[row.i] == UNDECIDED) {
            double largest = 0;
            ENTRIES(k, row) largest = fmax(largest, w.values[k]);
            largest = row.most(largest);
            ENTRIES(k, row) {
                const unsigned j = w.columns[k];
                const double v = w.values[k];
                if (v > 0 && v >= MATCH_THRESHOLD * largest && label[j] == UNDECIDED) partner.offer(v * jitter(id[row.i], id[j]), k);
            }
            partner.agree(row);
        }
        if (row.leads()) choice[row.i] = partner.entry == NONE ? UNDECIDED : id[w.columns[partner.entry]];
    });
}

KERNEL match_handshake(Rows rows, Matrix w, double *next, const double *label, const double *choice, const double *id) {
    each_row(rows, w, [=](const Row &row) {
        double result = label[row.i];
        if (result == UNDECIDED && choice[row.i] >= 0) {
            unsigned j = NONE;
            ENTRIES(k, row) if (id[w.columns[k]] == choice[row.i]) j = w.columns[k];
            j = row.reduce<Min>(j);
            if (j != NONE && choice[j] == id[row.i]) result = label[j] >= 0 ? label[j] : id[row.i] < id[j] ? SELECTED : UNDECIDED;
        }
        if (row.leads()) next[row.i] = result;
    });
}
