// The inverses of diagonal blocks, and incomplete factorisations. ../cpu/factor.go explains each step.
#pragma once
#include "validate.cuh"

constexpr double TINY_PIVOT = 1e-13;

enum Elimination { NO_ENTRIES, DIAGONAL_ENTRIES, ALL_ENTRIES };

// Inverter is one thread's copy of a node's diagonal block, in n·(n + 2) numbers of scratch.
struct Inverter {
    unsigned n;
    double *m, *row_scale, *col_size;

    INLINE Inverter(unsigned n, double *scratch) : n(n), m(scratch), row_scale(m + n * n), col_size(row_scale + n) {}

    INLINE void load(const Matrix &a, const Node &node, unsigned i) const {
        unsigned own = node.begin;
        while (own < node.end && a.columns[own] != i) own++;
        LOOP (unsigned k = 0; k < n * n; k++) m[k] = own < node.end ? a.values[node.row(k / n) + (own - node.begin) * n + k % n] : 0;
    }

    INLINE void equilibrate() const {
        LOOP (unsigned r = 0; r < n; r++) row_scale[r] = is_finite(1 / row_scale[r]) ? 1 / row_scale[r] : 0;
        LOOP (unsigned c = 0; c < n; c++) {
            double size = 0;
            LOOP (unsigned r = 0; r < n && n > 1; r++) size = fmax(size, fabs(m[r * n + c]) * row_scale[r]);
            col_size[c] = size == 0 ? 1 : size;
        }
    }

    INLINE unsigned invert(double *x, bool patch) const {
        unsigned zeros = 0;
        LOOP (unsigned k = 0; k < n * n; k++) x[k] = k / n == k % n ? row_scale[k / n] : 0, m[k] *= row_scale[k / n];
        LOOP (unsigned k = 0; k < n; k++) {
            unsigned p = k;
            LOOP (unsigned r = k + 1; r < n; r++)
                if (fabs(m[r * n + k]) > fabs(m[p * n + k])) p = r;
            double scale = 1 / m[p * n + k];
            if (!(fabs(m[p * n + k]) > TINY_PIVOT * col_size[k])) p = k, scale = patch ? 1 / col_size[k] : 0, zeros += !patch;
            LOOP (unsigned c = 0; c < 2 * n; c++) {
                double *column = c < n ? x + c : m + (c - n);
                const double v = column[p * n] * scale;
                column[p * n] = column[k * n], column[k * n] = v;
            }
            LOOP (unsigned r = 0; r < n; r++) {
                const double factor = m[r * n + k];
                LOOP (unsigned c = 0; c < n && r != k; c++) m[r * n + c] -= factor * m[k * n + c], x[r * n + c] -= factor * x[k * n + c];
            }
        }
        return zeros;
    }
};

template <class Op> INLINE double fold_magnitudes(const double *x, unsigned n) {
    double s = 0;
    LOOP (unsigned k = 0; k < n; k++) s = Op::of(s, fabs(x[k]));
    return s;
}

LARGE_KERNEL invert_diagonal(unsigned nodes, Matrix a, Block block, double *inverse, double *scratch, unsigned l1, Totals totals) {
    const unsigned n = block.rows;
    double defect = 0;
    EACH(i, nodes) {
        const Node node(a.offsets, block, i);
        const Inverter v(n, scratch + size_t(i) * n * (n + 2));
        v.load(a, node, i);
        unsigned empty = 0;
        LOOP (unsigned r = 0; r < n; r++) {
            double *own = v.m + r * n;
            const double *row = a.values + node.row(r);
            if (l1) own[r] += (own[r] < 0 ? -1 : 1) * (fold_magnitudes<Sum>(row, node.stride) - fold_magnitudes<Sum>(own, n));
            v.row_scale[r] = fold_magnitudes<Max>(own, n);
            empty += v.row_scale[r] == 0 && fold_magnitudes<Max>(row, node.stride) == 0;
        }
        v.equilibrate();
        if (v.invert(inverse + i * n * n, false) > empty) defect = fmax(defect, encode(BAD_DIAGONAL, i, nodes));
    }
    totals.finish<Max>(defect);
}

// subtract_product sets C = C − AB, for n×n blocks.
INLINE void subtract_product(double *c, unsigned c_stride, const double *a, unsigned a_stride, const double *b, unsigned b_stride, unsigned n) {
    LOOP (unsigned k = 0; k < n * n; k++) {
        double s = c[k / n * c_stride + k % n];
        LOOP (unsigned p = 0; p < n; p++) s -= a[k / n * a_stride + p] * b[p * b_stride + k % n];
        c[k / n * c_stride + k % n] = s;
    }
}

// factor does the nodes of one colour, a team to each. It eliminates in a's values, which are a copy,
// and reads the earlier nodes from scaled. The columns of sorted rise, and its values are their places in a.
KERNEL factor(Rows rows, Matrix a, Block block, const unsigned *list, Matrix sorted, const unsigned *colour, unsigned nodes, double *scaled,
              double *inverse, double *scratch, unsigned update) {
    const unsigned n = block.rows;
    each_row(rows, a.offsets, list, [=](const Row &row) {
        const unsigned i = row.i;
        const Node node(a.offsets, block, i);
        const Inverter v(n, scratch + size_t(i) * n * (n + 2));
        const auto rank = [=](unsigned j) { return j < nodes ? colour[j] : NONE; };
        const auto block_at = [=](unsigned k) { return a.values + node.first + (k - node.begin) * n; };
        if (row.leads()) {
            v.load(a, node, i);
            LOOP (unsigned r = 0; r < n; r++) v.row_scale[r] = fold_magnitudes<Max>(a.values + node.row(r), node.stride);
            v.equilibrate();
        }
        row.sync();
        LOOP (unsigned turn = 0; update != NO_ENTRIES; turn++) { // through the neighbours' colours
            unsigned next = NONE;
            ENTRIES(k, row) if (rank(a.columns[k]) >= turn) next = min(next, rank(a.columns[k]));
            if ((turn = row.reduce<Min>(next)) >= colour[i]) break;
            LOOP (unsigned p = row.begin; p < row.end; p++) {
                if (rank(a.columns[p]) != turn) continue;
                const Node upper(a.offsets, block, a.columns[p]);
                LOOP (unsigned q = upper.begin + row.lane; q < upper.end; q += row.lanes) {
                    const unsigned j = a.columns[q];
                    double *target = v.m;
                    if (j != i) {
                        if (update != ALL_ENTRIES || j >= nodes || colour[j] <= turn) continue;
                        const unsigned at = row.begin + count_below(sorted.columns, row.begin, row.end, j);
                        if (at == row.end || sorted.columns[at] != j) continue;
                        target = block_at(unsigned(sorted.values[at]));
                    }
                    subtract_product(target, j == i ? n : node.stride, block_at(p), node.stride, scaled + upper.first + (q - upper.begin) * n, upper.stride, n);
                }
                row.sync();
            }
        }
        double *d = inverse + i * n * n;
        if (row.leads()) v.invert(d, true);
        row.sync();
        LOOP (unsigned k = row.lane; k < n * node.stride; k += row.lanes) {
            double s = 0;
            LOOP (unsigned p = 0; p < n; p++) s += d[k / node.stride * n + p] * a.values[node.row(p) + k % node.stride];
            scaled[node.first + k] = s;
        }
    });
}
