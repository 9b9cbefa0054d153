// The stages of ops.Strength.
#pragma once
#include "validate.cuh"

constexpr double DIRICHLET_THRESHOLD = 0.02, ONE_SIDED_FACTOR = 2, MUTUAL_FACTOR = 0.3;

KERNEL filter_diagonal(Rows rows, Graph g, double *scale) {
    each_staged_row(rows, g, [=](const Row &row, const Entries &e) {
        const RowSums s(row, e);
        if (!row.leads()) return;
        const double d = s.rest <= DIRICHLET_THRESHOLD * fabs(s.own) ? 0 : s.own;
        g.diagonal[row.i] = d;
        if (scale) scale[row.i] = d == 0 || row.end - row.begin > g.dense_row ? 0 : 1 / sqrt(fabs(d));
    });
}

INLINE double link_weight(double aij, double aii, double same_sign) { return (aij < 0 == aii < 0 ? same_sign : 1) * fabs(aij); }

KERNEL thresholds(Rows rows, Graph g, const double *scale, double *scaled, double *plain, double theta, double same_sign) {
    each_staged_row(rows, g, [=](const Row &row, const Entries &e) {
        const double d = g.diagonal[row.i];
        double heaviest = 0, largest = 0;
        ENTRIES(k, row) {
            const unsigned j = e.column(k);
            if (j == row.i || scale[j] == 0) continue;
            const double v = link_weight(e.value(k), d, same_sign);
            heaviest = fmax(heaviest, v * scale[j]), largest = fmax(largest, v);
        }
        heaviest = row.most(heaviest), largest = row.most(largest);
        if (row.leads()) scaled[row.i] = theta * heaviest * scale[row.i], plain[row.i] = theta * largest;
    });
}

KERNEL symmetric_strength(Rows rows, Graph g, const double *scale, const double *scaled, const double *plain, double same_sign) {
    each_staged_row(rows, g, [=](const Row &row, const Entries &e) {
        const double d = g.diagonal[row.i], own_scale = scale[row.i], own_scaled = scaled[row.i], own_plain = plain[row.i];
        ENTRIES(k, row) {
            const unsigned j = e.column(k);
            Mark mark = ANY_ENTRY;
            if (j != row.i && own_scale != 0 && scale[j] != 0) {
                const double v = link_weight(e.value(k), d, same_sign);
                const bool heavy = v * scale[j] * own_scale >= fmin(own_scaled, scaled[j]);
                if (heavy || v >= ONE_SIDED_FACTOR * own_plain) mark = STRONG;
                if (heavy && v >= MUTUAL_FACTOR * fmax(own_plain, plain[j])) mark = Mark(STRONG | MUTUAL);
            }
            g.marks[k] = mark;
        }
    });
}

KERNEL classical_strength(Rows rows, Graph g, double theta, double max_row_sum) {
    each_staged_row(rows, g, [=](const Row &row, const Entries &e) {
        const double d = g.diagonal[row.i];
        const auto pull = [&](unsigned k) { return g.is_dirichlet(e.column(k)) ? 0 : d < 0 ? e.value(k) : -e.value(k); };
        double most = 0, sum = 0;
        ENTRIES(k, row) most = fmax(most, pull(k)), sum += e.value(k);
        most = row.most(most), sum = row.sum(sum);
        const bool dominant = max_row_sum > 0 && max_row_sum < 1 && fabs(sum) > max_row_sum * fabs(d);
        const bool live = !dominant && d != 0 && row.end - row.begin <= g.dense_row;
        ENTRIES(k, row) {
            const double w = pull(k);
            g.marks[k] = Mark(live && w > 0 && w >= theta * most);
        }
    });
}
