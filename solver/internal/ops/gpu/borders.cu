// The kernels of ops.Borders, which only a solve on several ranks loads. See kernels.cu.
#include "rows.cuh"

// Range is ops.Range.
struct Range {
    unsigned lo, hi;

    INLINE bool has(unsigned j) const { return j - lo < hi - lo; }
};

// search is the place of x among the n rising values of list.
template <class T> INLINE unsigned search(const T *list, unsigned n, T x) {
    unsigned lo = 0;
    while (n - lo > 1) {
        const unsigned mid = lo + (n - lo) / 2;
        if (list[mid] <= x) lo = mid;
        else n = mid;
    }
    return lo;
}

// Renumbering is ops.Renumbering.
struct Renumbering {
    Range own;
    unsigned shift, count; // of from
    const unsigned *from, *to;

    INLINE unsigned of(unsigned j) const {
        if (own.has(j)) return j + shift;
        const unsigned k = count ? search(from, count, j) : j - own.hi;
        return to ? to[k] : k;
    }
};

KERNEL renumber(unsigned n, unsigned *v, Renumbering by) { EACH(i, n) v[i] = by.of(v[i]); }

KERNEL set_bits(unsigned n, const unsigned *v, Range skip, unsigned *words) {
    EACH(i, n) if (!skip.has(v[i])) atomicOr(words + v[i] / 32, 1u << v[i] % 32);
}

// list_words lists the words that are not zero, in any order, each with its place in the upper half.
KERNEL list_words(unsigned n, const unsigned *words, unsigned long long *list, unsigned long long *count) {
    EACH(i, n) if (words[i]) list[atomicAdd(count, 1)] = (unsigned long long)i << 32 | words[i];
}

// Stack is the rows of a, and below them those of b.
struct Stack {
    Matrix a, b;
    unsigned long long rows; // of a

    INLINE unsigned length(unsigned i) const { return i == NONE ? 0 : i < rows ? a.length(i) : b.length(i - rows); }
};

// These two list the row of a Stack that each row of a splice is.
KERNEL sources_above(unsigned n, unsigned rows, unsigned *sources) { EACH(i, n) sources[i] = i < rows ? i : NONE; }
KERNEL sources_below(unsigned n, unsigned rows, const unsigned *at, unsigned first, unsigned *sources) {
    EACH(k, n) sources[at ? at[k] : first + k] = rows + k;
}

KERNEL gather_count(unsigned n, const unsigned *sources, Stack from, unsigned *counts) { EACH(i, n) counts[i] = from.length(sources[i]); }

// gather_fill renumbers the columns that come from a. An entry has size values.
KERNEL gather_fill(Rows rows, Matrix to, unsigned size, const unsigned *sources, Stack from, Renumbering by) {
    each_row(rows, to, [=](const Row &row) {
        if (row.begin == row.end) return;
        const unsigned i = sources[row.i];
        const bool above = i < from.rows;
        const Matrix m = above ? from.a : from.b;
        const unsigned shift = m.offsets[above ? i : i - from.rows] - row.begin;
        ENTRIES(k, row) to.columns[k] = above ? by.of(m.columns[k + shift]) : m.columns[k + shift];
        LOOP (unsigned v = row.begin * size + row.lane; v < row.end * size; v += row.lanes) to.values[v] = m.values[v + shift * size];
    });
}

KERNEL off_diagonal_count(Rows rows, Matrix a, unsigned own, unsigned *counts, unsigned *any) {
    each_row(rows, a, [=](const Row &row) {
        unsigned count = 0;
        ENTRIES(k, row) count += a.columns[k] >= own;
        count = row.sum(count);
        if (row.leads()) counts[row.i] = count, any[row.i] = count > 0;
    });
}

// starts and places are the running sums of the last kernel's results. The first of to's offsets is set already.
KERNEL off_diagonal_fill(Rows rows, Matrix a, unsigned own, const unsigned *starts, const unsigned *places, Matrix to, unsigned *targets,
                         unsigned *sources) {
    each_row(rows, a, [=](const Row &row) {
        const unsigned first = starts[row.i], end = starts[row.i + 1];
        if (first == end) return;
        if (row.leads()) targets[places[row.i]] = row.i, to.offsets[places[row.i] + 1] = end;
        compact(row, [=](unsigned k) { return a.columns[k] >= own; },
                [=](unsigned k, unsigned p) { to.columns[first + p] = a.columns[k], sources[first + p] = k; });
    });
}

INLINE bool is_foreign(double label, double lo, double hi) { return label >= hi || (label < lo && label >= 0); }

KERNEL foreign_count(unsigned n, const double *label, double lo, double hi, unsigned *counts) {
    EACH(i, n) counts[i] = is_foreign(label[i], lo, hi);
}

KERNEL foreign_fill(unsigned n, const double *label, const unsigned *places, double *foreign) {
    EACH(i, n) if (places[i] < places[i + 1]) foreign[places[i]] = label[i];
}

KERNEL relabel(unsigned n, double *label, double lo, double hi, unsigned count, const double *from, const double *to) {
    EACH(i, n) {
        const double l = label[i];
        if (l >= 0) label[i] = is_foreign(l, lo, hi) ? to[search(from, count, l)] : l - lo;
    }
}
