// SpMV and its fused forms for vectors of Real, on the layouts that sell.cuh makes.
#pragma once
#include "reduce.cuh"
#include "rows.cuh"

// Operands is the N vectors that one pass over a matrix multiplies, and Sums their products with a row.
template <class X, unsigned N> struct Operands {
    const X *x[N];
};

template <unsigned N> struct Sums {
    double of[N] = {};

    INLINE void agree(const Team &team) {
        for (unsigned n = 0; n < N; n++) of[n] = team.sum(of[n]);
    }
};

// strided adds up values[k]·x[columns[k]] from k to end. It asks for several
// entries before it uses the first, to keep the memory busy.
template <class V, class X, unsigned N>
INLINE Sums<N> strided(const unsigned *columns, const V *values, const Operands<X, N> &in, unsigned k, unsigned end, unsigned stride) {
    constexpr unsigned AHEAD = N == 1 ? 4 : 1;
    Sums<N> s;
    LOOP (; k < end; k += AHEAD * stride) {
        unsigned j[AHEAD];
        V v[AHEAD];
        double xj[AHEAD];
        for (unsigned u = 0; u < AHEAD; u++) {
            const unsigned at = k + u * stride;
            j[u] = NONE, v[u] = 0;
            if (u == 0 || at < end) j[u] = __ldg(columns + at), v[u] = __ldg(values + at);
        }
        for (unsigned n = 0; n < N; n++) {
            for (unsigned u = 0; u < AHEAD; u++) xj[u] = j[u] == NONE ? 0 : in.x[n][j[u]];
            for (unsigned u = 0; u < AHEAD; u++) s.of[n] += v[u] * xj[u];
        }
    }
    return s;
}

template <class X> INLINE double row_times(const Row &row, const Matrix &a, const X *x) {
    return row.sum(strided(a.columns, a.values, Operands<X, 1>{x}, row.begin + row.lane, row.end, row.lanes).of[0]);
}

enum Layout { ROWS, SLICES, SORTED_SLICES, BLOCKS };

// Sell is a matrix whose entries are values·scale. With BLOCKS, it leaves out the columns from cols on.
template <class V, Layout LAYOUT> struct Sell {
    const unsigned *offsets, *columns;
    const V *values;
    const unsigned char *places; // with SORTED_SLICES
    double scale;
    Block block;
    unsigned long long cols;

    // times calls finish(i, n, (Axₙ)ᵢ) on one thread for each row i and operand n.
    template <unsigned N, class Finish> INLINE void times(Rows rows, const Operands<Real, N> &in, Finish finish) const {
        const auto finish_all = [&](unsigned i, const Sums<N> &s) {
            for (unsigned n = 0; n < N; n++) finish(i, n, sizeof(V) < sizeof(double) ? scale * s.of[n] : s.of[n]);
        };
        const auto sliced_row = [&](unsigned r) {
            const unsigned *slice = offsets + r / WARP;
            return strided(columns, values, in, __ldg(slice) + r % WARP, __ldg(slice + 1), WARP);
        };
        if constexpr (LAYOUT == SLICES) {
            EACH(i, rows.n) finish_all(i, sliced_row(i));
        } else if constexpr (LAYOUT == SORTED_SLICES) {
            // The sums go back to their rows through shared memory, so that the vectors are read and written in order.
            __shared__ double sums[N][THREADS];
            LOOP (unsigned i = blockIdx.x * THREADS + threadIdx.x; i - threadIdx.x < rows.n; i += gridDim.x * THREADS) {
                const unsigned place = i < rows.n ? __ldg(places + i) : 0;
                Sums<N> s = i < rows.n ? sliced_row(i) : Sums<N>{};
                for (unsigned n = 0; n < N; n++) sums[n][threadIdx.x] = s.of[n];
                __syncthreads();
                for (unsigned n = 0; n < N; n++) s.of[n] = sums[n][place];
                __syncthreads();
                if (i < rows.n) finish_all(i, s);
            }
        } else if constexpr (LAYOUT == ROWS) {
            each_row(rows, offsets, nullptr, [&](const Row &row) {
                Sums<N> s = strided(columns, values, in, row.begin + row.lane, row.end, row.lanes);
                s.agree(row);
                if (row.leads()) finish_all(row.i, s);
            });
        } else {
            each_item(rows, [&](const Team &team, unsigned i) {
                const Node node(offsets, block, i / block.rows);
                const V *row = values + node.row(i % block.rows);
                Sums<N> s;
                LOOP (unsigned k = team.lane; k < node.stride; k += team.lanes) {
                    const unsigned at = k / block.cols, j = __ldg(columns + node.begin + at);
                    if (j >= cols) continue;
                    const double v = __ldg(row + k);
                    for (unsigned n = 0; n < N; n++) s.of[n] += v * in.x[n][(j - at) * block.cols + k];
                }
                s.agree(team);
                if (team.leads()) finish_all(i, s);
            });
        }
    }
};

// Product is ops.Product.
struct Product {
    Real *y;
    const Real *b;
    const double *d;
    const Real *x;
    double k, keep, old;

    INLINE void spmv(unsigned i, double ax) const { y[i] = (b ? b[i] : 0) + k * ax; }

    INLINE void relax(unsigned i, double ax) const {
        const double v = keep * x[i] - k * (d[i] * (b[i] - ax));
        y[i] = old == 0 ? v : v + old * y[i];
    }
};

constexpr unsigned PRODUCTS = 4; // productsAtOnce in spmv.go

// Products is those of an SpMM. One that is not wanted has no y.
struct Products {
    Product of[PRODUCTS];
};

#define SPMV_KERNELS(name, V, LAYOUT)                                                                                   \
    KERNEL spmv_##name(Rows rows, Sell<V, LAYOUT> a, Product p) {                                                       \
        a.times(rows, Operands<Real, 1>{p.x}, [=](unsigned i, unsigned, double ax) { p.spmv(i, ax); });                 \
    }                                                                                                                   \
    KERNEL relax_##name(Rows rows, Sell<V, LAYOUT> a, Product p) {                                                      \
        a.times(rows, Operands<Real, 1>{p.x}, [=](unsigned i, unsigned, double ax) { p.relax(i, ax); });                \
    }                                                                                                                   \
    KERNEL spmv_dot_##name(Rows rows, Sell<V, LAYOUT> a, const Real *__restrict__ x, Real *y, Totals totals) {          \
        double s = 0;                                                                                                   \
        a.times(rows, Operands<Real, 1>{x}, [&](unsigned i, unsigned, double ax) { s += ax * x[i], y[i] = ax; });       \
        totals.finish<Sum>(s);                                                                                          \
    }                                                                                                                   \
    KERNEL spmm_##name(Rows rows, Sell<V, LAYOUT> a, Products all) {                                                    \
        Operands<Real, PRODUCTS> in;                                                                                    \
        for (unsigned n = 0; n < PRODUCTS; n++) in.x[n] = all.of[n].x;                                                  \
        a.times(rows, in, [&](unsigned i, unsigned n, double ax) {                                                      \
            if (all.of[n].y) all.of[n].d ? all.of[n].relax(i, ax) : all.of[n].spmv(i, ax);                              \
        });                                                                                                             \
    }

SPMV_KERNELS(rows64, double, ROWS)
SPMV_KERNELS(rows32, float, ROWS)
SPMV_KERNELS(slices64, double, SLICES)
SPMV_KERNELS(slices32, float, SLICES)
SPMV_KERNELS(sorted64, double, SORTED_SLICES)
SPMV_KERNELS(sorted32, float, SORTED_SLICES)
SPMV_KERNELS(blocks64, double, BLOCKS)
SPMV_KERNELS(blocks32, float, BLOCKS)

KERNEL spmv_listed_rows(Rows rows, Matrix a, const unsigned *list, const double *x, Real *y, const double *d, double k) {
    each_row(rows, a, [=](const Row &row) {
        const double ax = row_times(row, a, x);
        if (!row.leads()) return;
        const unsigned i = list[row.i];
        y[i] += k * (d ? d[i] * ax : ax);
    });
}

KERNEL substitute(Rows rows, Matrix a, const unsigned *list, Real *x) {
    __builtin_assume(list != nullptr);
    each_row(rows, a.offsets, list, [=](const Row &row) {
        const double ax = row_times<Real>(row, a, x);
        if (row.leads()) x[row.i] -= ax;
    });
}

KERNEL gemv(Rows rows, unsigned cols, double *y, const double *__restrict__ m, const double *__restrict__ x) {
    each_item(rows, [=](const Team &team, unsigned i) {
        const double *row = m + size_t(i) * cols;
        double s = 0;
#pragma unroll 4
        for (unsigned j = team.lane; j < cols; j += team.lanes) s += row[j] * x[j];
        s = team.sum(s);
        if (team.leads()) y[i] = s;
    });
}
