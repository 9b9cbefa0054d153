// The stages of ops.Blocks, but for those that invert blocks. Sums, products and transposes of block
// matrices are made by the scalar kernels, which keep a block's entries together: see blocks.go.
#pragma once
#include "rows.cuh"

constexpr double DEPENDENT = 1e-10;

// expand writes the pattern of to, which has rows.n scalar rows, but for its first offset.
KERNEL expand(Rows rows, Matrix a, Block block, Matrix to) {
    each_item(rows, [=](const Team &team, unsigned i) {
        const Node node(a.offsets, block, i / block.rows);
        const unsigned first = node.row(i % block.rows);
        LOOP (unsigned k = team.lane; k < node.stride; k += team.lanes)
            to.columns[first + k] = a.columns[node.begin + k / block.cols] * block.cols + k % block.cols;
        if (team.leads()) to.offsets[i + 1] = first + node.stride;
    });
}

// compress undoes expand, for rows.n nodes.
KERNEL compress(Rows rows, Matrix a, Block block, Matrix to) {
    each_item(rows, [=](const Team &team, unsigned i) {
        const unsigned first = a.offsets[i * block.rows], begin = first / (block.rows * block.cols);
        const unsigned length = a.length(i * block.rows) / block.cols;
        LOOP (unsigned k = team.lane; k < length; k += team.lanes) to.columns[begin + k] = a.columns[first + k * block.cols] / block.cols;
        if (team.leads()) to.offsets[i + 1] = begin + length;
    });
}

KERNEL scale_entries(Rows rows, Matrix a, double *values, const double *left, const double *right) {
    each_row(rows, a, [=](const Row &row) {
        ENTRIES(k, row) values[k] = a.values[k] * (left ? left[row.i] : 1) * (right ? right[a.columns[k]] : 1);
    });
}

INLINE double frobenius(const double *block, unsigned stride, unsigned n) {
    double largest = 0, squares = 0;
    LOOP (unsigned k = 0; k < n * n; k++) largest = fmax(largest, fabs(block[k / n * stride + k % n]));
    LOOP (unsigned k = 0; k < n * n && largest > 0; k++) {
        const double v = block[k / n * stride + k % n] / largest;
        squares += v * v;
    }
    return largest * sqrt(squares);
}

LARGE_KERNEL block_norms(Rows rows, Matrix a, Block block, double *values) {
    each_row(rows, a, [=](const Row &row) {
        const Node node(a.offsets, block, row.i);
        double rest = 0, diagonal = 0;
        unsigned own = NONE;
        ENTRIES(k, row) {
            const double norm = frobenius(a.values + node.first + (k - row.begin) * block.cols, node.stride, block.rows);
            if (a.columns[k] == row.i) own = k, diagonal = norm;
            else values[k] = -norm, rest += norm;
        }
        rest = row.sum(rest);
        if (own != NONE) values[own] = fmax(diagonal, rest);
    });
}

// kronecker has a team for each scalar row.
KERNEL kronecker(Rows rows, Matrix a, Block block, double *values) {
    each_item(rows, [=](const Team &team, unsigned i) {
        const Node node(a.offsets, block, i / block.rows);
        const unsigned r = i % block.rows;
        LOOP (unsigned k = team.lane; k < node.stride; k += team.lanes)
            values[node.row(r) + k] = k % block.cols == r ? a.values[node.begin + k / block.cols] : 0;
    });
}

// In orthonormalize each lane keeps to its own columns, so the team shares only its sums.
LARGE_KERNEL orthonormalize(Rows rows, Matrix a, Block block, double *factors) {
    each_item(rows, [=](const Team &team, unsigned i) {
        const Node node(a.offsets, block, i);
        const unsigned n = block.rows;
        const auto dot = [&](const double *x, const double *y) {
            double s = 0;
            LOOP (unsigned k = team.lane; k < node.stride; k += team.lanes) s += x[k] * y[k];
            return team.sum(s);
        };
        LOOP (unsigned j = 0; j < n; j++) {
            double *v = a.values + node.row(j), *parts = factors + i * n * n + j;
            const double before = sqrt(dot(v, v));
            LOOP (unsigned d = 0; d < n && team.leads(); d++) parts[d * n] = 0;
            LOOP (unsigned turn = 0; turn < 2 * j; turn++) { // a second sweep removes what rounding left behind
                const double *q = a.values + node.row(turn % j), part = dot(q, v);
                LOOP (unsigned k = team.lane; k < node.stride; k += team.lanes) v[k] -= part * q[k];
                if (team.leads()) parts[turn % j * n] += part;
            }
            const double after = sqrt(dot(v, v));
            const bool kept = after > DEPENDENT * before;
            LOOP (unsigned k = team.lane; k < node.stride; k += team.lanes) v[k] = kept ? v[k] / after : 0;
            if (team.leads() && kept) parts[j * n] = after;
        }
    });
}
