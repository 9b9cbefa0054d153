// Kernels that check a matrix, and read its diagonal and its symmetry.
#pragma once
#include "reduce.cuh"
#include "staged.cuh"

// The numbers and the encoding of ops.Defect.
enum Defect { BAD_OFFSETS = 1, BAD_COLUMN, BAD_ORDER, BAD_VALUE, BAD_DIAGONAL, DEFECT_KINDS = 8 };
INLINE double encode(unsigned defect, unsigned row, unsigned n) { return double(n - row) * DEFECT_KINDS + defect; }

constexpr double SYMMETRY_TOLERANCE = 1e-11;

// RowSums is a row's diagonal entry, and the sum of the other magnitudes.
struct RowSums {
    double own = 0, rest = 0;

    INLINE RowSums(const Row &row, const Entries &e) {
        ENTRIES(k, row) {
            if (e.column(k) == row.i) own = e.value(k);
            else rest += fabs(e.value(k));
        }
        own = row.sum(own), rest = row.sum(rest);
    }
};

KERNEL diagonal(Rows rows, Matrix a, double *d, unsigned l1) {
    each_staged_row(rows, a, [=](const Row &row, const Entries &e) {
        const RowSums s(row, e);
        if (row.leads()) d[row.i] = !l1 ? s.own : s.own < 0 ? s.own - s.rest : s.own + s.rest;
    });
}

KERNEL reciprocal(unsigned n, double *d, Totals totals) {
    double defect = 0;
    EACH(i, n) {
        const double v = 1 / d[i];
        d[i] = is_finite(v) ? v : 0;
        if (!is_finite(v)) defect = fmax(defect, encode(BAD_DIAGONAL, i, n));
    }
    totals.finish<Max>(defect);
}

KERNEL to_weights(unsigned n, double *d, unsigned root) {
    EACH(i, n) {
        const double v = 1 / (root ? sqrt(fabs(d[i])) : d[i]);
        d[i] = is_finite(v) ? v : 1;
    }
}

// A negative offset or column is a very large unsigned one.
KERNEL validate_offsets(unsigned n, const unsigned *offsets, unsigned entries, Totals totals) {
    double defect = 0;
    EACH(i, n) {
        const unsigned begin = offsets[i], end = offsets[i + 1];
        if (end < begin || end > entries || (i == 0 && begin != 0) || (i == n - 1 && end != entries))
            defect = fmax(defect, encode(BAD_OFFSETS, i, n));
    }
    totals.finish<Max>(defect);
}

// validate_entries looks at the rows before the defect that validate_offsets found.
KERNEL validate_entries(Rows rows, Matrix a, unsigned cols, const double *found, Totals totals) {
    double defect = *found;
    const Rows sound{rows.n - unsigned(defect / DEFECT_KINDS), rows.shift};
    each_row(sound, a, [&](const Row &row) {
        const auto defect_at = [&](unsigned k) {
            if (a.columns[k] >= cols) return unsigned(BAD_COLUMN);
            if (k > row.begin && a.columns[k] <= a.columns[k - 1]) return unsigned(BAD_ORDER);
            return is_finite(a.values[k]) ? 0u : unsigned(BAD_VALUE);
        };
        unsigned first = NONE;
        ENTRIES(k, row) if (defect_at(k)) first = min(first, k);
        first = row.reduce<Min>(first);
        if (first != NONE) defect = fmax(defect, encode(defect_at(first), row.i, rows.n));
    });
    totals.finish<Max>(defect);
}

// count_below is how many of the rising numbers from x[lo] to x[hi] are below v.
INLINE unsigned count_below(const unsigned *x, unsigned lo, unsigned hi, unsigned v) {
    const unsigned first = lo;
    while (lo < hi) {
        const unsigned mid = (lo + hi) / 2;
        if (x[mid] < v) lo = mid + 1;
        else hi = mid;
    }
    return lo - first;
}

// mirror_entry is aⱼᵢ, where aᵢⱼ has the given place in its row. In a symmetric stencil it is as far from the other end of its own.
INLINE double mirror_entry(const Matrix &a, unsigned i, unsigned j, unsigned place) {
    const unsigned begin = a.offsets[j], end = a.offsets[j + 1];
    unsigned k = end - 1 - place;
    if (place < end - begin && a.columns[k] == i) return a.values[k];
    k = begin + count_below(a.columns, begin, end, i);
    return k < end && a.columns[k] == i ? a.values[k] : 0;
}

INLINE bool has_off_diagonal(const Matrix &a, unsigned i) {
    LOOP (unsigned k = a.offsets[i]; k < a.offsets[i + 1]; k++)
        if (a.columns[k] != i && a.values[k] != 0) return true;
    return false;
}

KERNEL count_rows(Rows rows, Matrix a, Totals totals) {
    unsigned counts[4] = {}; // in the order of ops.Asymmetric and the rest
    each_staged_row(rows, a, [&](const Row &row, const Entries &e) {
        double largest = 0;
        ENTRIES(k, row) largest = fmax(largest, fabs(e.value(k)));
        largest = row.most(largest);
        bool differs = false, skewed = false;
        ENTRIES(k, row) {
            const unsigned j = e.column(k);
            const double v = e.value(k);
            if (j == row.i) {
                counts[2] += v > 0, counts[3] += v < 0;
                continue;
            }
            const double back = mirror_entry(a, row.i, j, k - row.begin);
            if (back == v) continue;
            differs |= fabs(v - back) > SYMMETRY_TOLERANCE * largest;
            skewed = skewed || (fabs(v) > largest / 20 && back / v < 0.5 && has_off_diagonal(a, j));
        }
        differs = row.any(differs), skewed = row.any(skewed);
        if (row.leads()) counts[0] += differs, counts[1] += skewed;
    });
#pragma unroll
    for (unsigned c = 0; c < 4; c++) totals.finish<Sum>(counts[c], c);
}
