// SpMV and its fused forms, on the two layouts that sell.cuh makes.
#pragma once
#include "reduce.cuh"
#include "rows.cuh"

// strided adds up values[k]·x[columns[k]] from k to end. It asks for several
// entries before it uses the first, to keep the memory busy.
template <class V>
INLINE double strided(const unsigned *columns, const V *values, const double *x, unsigned k, unsigned end, unsigned stride) {
    constexpr unsigned AHEAD = 4;
    double s = 0;
    LOOP (; k < end; k += AHEAD * stride) {
        unsigned j[AHEAD];
        V v[AHEAD];
        double xj[AHEAD];
        for (unsigned u = 0; u < AHEAD; u++) {
            const unsigned at = k + u * stride;
            j[u] = NONE, v[u] = 0;
            if (u == 0 || at < end) j[u] = __ldg(columns + at), v[u] = __ldg(values + at);
        }
        for (unsigned u = 0; u < AHEAD; u++) xj[u] = j[u] == NONE ? 0 : x[j[u]];
        for (unsigned u = 0; u < AHEAD; u++) s += v[u] * xj[u];
    }
    return s;
}

INLINE double row_times(const Row &row, const Matrix &a, const double *x) {
    return row.sum(strided(a.columns, a.values, x, row.begin + row.lane, row.end, row.lanes));
}

// Sell is a matrix whose entries are values·scale.
template <class V, bool SLICED> struct Sell {
    const unsigned *offsets, *columns;
    const V *values;
    double scale;

    // times calls finish(i, (Ax)ᵢ) on one thread for each row.
    template <class Finish> INLINE void times(Rows rows, const double *x, Finish finish) const {
        const double k = sizeof(V) < sizeof(double) ? scale : 1;
        if constexpr (SLICED) {
            EACH(i, rows.n) {
                const unsigned *slice = offsets + i / WARP;
                finish(i, k * strided(columns, values, x, __ldg(slice) + i % WARP, __ldg(slice + 1), WARP));
            }
        } else {
            each_row(rows, offsets, nullptr, [&](const Row &row) {
                const double ax = row.sum(strided(columns, values, x, row.begin + row.lane, row.end, row.lanes));
                if (row.leads()) finish(row.i, k * ax);
            });
        }
    }
};

#define SPMV_KERNELS(name, V, SLICED)                                                                                      \
    KERNEL spmv_##name(Rows rows, Sell<V, SLICED> a, const double *__restrict__ x, double *y, const double *b,    \
                          double k) {                                                                                  \
        a.times(rows, x, [=](unsigned i, double ax) { y[i] = (b ? b[i] : 0) + k * ax; });                              \
    }                                                                                                                  \
    KERNEL spmv_dot_##name(Rows rows, Sell<V, SLICED> a, const double *__restrict__ x, double *y, Totals totals) { \
        double s = 0;                                                                                                  \
        a.times(rows, x, [&](unsigned i, double ax) { s += ax * x[i], y[i] = ax; });                                   \
        totals.finish<Sum>(s);                                                                                         \
    }                                                                                                                  \
    KERNEL relax_##name(Rows rows, Sell<V, SLICED> a, const double *__restrict__ x, double *y, const double *d,      \
                        const double *b, double keep, double old, double omega) {                                      \
        a.times(rows, x, [=](unsigned i, double ax) {                                                                  \
            const double v = keep * x[i] + omega * (d[i] * (b[i] - ax));                                               \
            y[i] = old == 0 ? v : v + old * y[i];                                                                      \
        });                                                                                                            \
    }

SPMV_KERNELS(rows64, double, false)
SPMV_KERNELS(rows32, float, false)
SPMV_KERNELS(slices64, double, true)
SPMV_KERNELS(slices32, float, true)

KERNEL spmv_listed_rows(Rows rows, Matrix a, const unsigned *list, const double *x, double *y, const double *d, double k) {
    each_row(rows, a, [=](const Row &row) {
        const double ax = row_times(row, a, x);
        if (!row.leads()) return;
        const unsigned i = list[row.i];
        y[i] += k * (d ? d[i] * ax : ax);
    });
}

KERNEL relax_rows(Rows rows, Matrix a, const unsigned *list, double *x, const double *d, const double *b) {
    __builtin_assume(list != nullptr);
    each_row(rows, a.offsets, list, [=](const Row &row) {
        const double ax = row_times(row, a, x);
        if (row.leads()) x[row.i] += d[row.i] * ((b ? b[row.i] : 0) - ax);
    });
}

KERNEL gemv(Rows rows, unsigned cols, double *y, const double *__restrict__ m, const double *__restrict__ x) {
    const Team team(rows.shift);
    const unsigned i = blockIdx.x * (THREADS >> rows.shift) + (threadIdx.x >> rows.shift);
    if (i >= rows.n) return;
    const double *row = m + size_t(i) * cols;
    double s = 0;
#pragma unroll 4
    for (unsigned j = team.lane; j < cols; j += team.lanes) s += row[j] * x[j];
    s = team.sum(s);
    if (team.leads()) y[i] = s;
}
