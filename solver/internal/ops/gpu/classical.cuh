// The stages of ops.Splitting.
#pragma once
#include "build.cuh"
#include "reduce.cuh"

KERNEL pmis_measure(unsigned n, Matrix strong, Matrix strong_t, double *state, double isolated, unsigned long long first) {
    EACH(i, n) if (state[i] == UNDECIDED) state[i] = strong.length(i) == 0 ? isolated : hash_random(first + i) + strong_t.length(i);
}

KERNEL pmis_select_coarse(Rows rows, Matrix strong, Matrix strong_t, double *next, const double *state) {
    each_row(rows, strong_t, [=](const Row &row) {
        double result = state[row.i];
        if (result > 0) {
            const Row depends_on{row, row.i, strong.offsets[row.i], strong.offsets[row.i + 1]};
            bool beaten = false;
            ENTRIES(k, row) beaten |= state[strong_t.columns[k]] > result;
            ENTRIES(k, depends_on) beaten |= state[strong.columns[k]] > result;
            if (!row.any(beaten)) result = SELECTED;
        }
        if (row.leads()) next[row.i] = result;
    });
}

KERNEL pmis_mark_fine(Rows rows, Matrix strong, double *next, const double *state, Totals totals) {
    unsigned left = 0;
    each_row(rows, strong, [&](const Row &row) {
        double result = state[row.i];
        if (result > 0) {
            bool has_coarse = false;
            ENTRIES(k, row) has_coarse |= state[strong.columns[k]] == SELECTED;
            if (row.any(has_coarse)) result = EXCLUDED;
        }
        if (row.leads()) next[row.i] = result, left += result > 0;
    });
    totals.finish<Sum>(left);
}

// Interpolation makes the row of the fine point i.
struct Interpolation {
    const Graph &g;
    const double *label;
    Accumulator &row;
    unsigned i;
    bool extended;

    INLINE Row row_of(unsigned j) const { return Row{row, j, g.offsets[j], g.offsets[j + 1]}; }
    INLINE double *weight(unsigned j) const { return label[j] < 0 ? nullptr : row.find(unsigned(label[j])); }
    INLINE bool is_distributed(unsigned k) const {
        const unsigned j = g.columns[k];
        return g.has(k, STRONG) && label[j] < 0 && !g.is_dirichlet(j) && !g.is_dense_row(j);
    }

    // add_interpolatory gives the row a zero for each point of the interpolatory set, if i is fine. The whole warp must call it.
    INLINE void add_interpolatory() const {
        const unsigned begin = g.offsets[i], lists = label[i] >= 0 ? 0 : extended ? 1 + g.length(i) : 1;
        const auto list = [&](unsigned u) {
            if (u > 0 && !is_distributed(begin + u - 1)) return List{};
            return list_of(g, u == 0 ? i : g.columns[begin + u - 1], 0);
        };
        const auto column = [&](unsigned k) {
            const double c = g.has(k, STRONG) ? label[g.columns[k]] : UNDECIDED;
            return c < 0 ? NONE : unsigned(c);
        };
        row.merge(lists, list, column, [](unsigned, double) { return 0.0; });
    }

    // distribute spreads aᵢⱼ over the interpolatory set, and returns the part that falls to i's diagonal.
    INLINE double distribute(unsigned j, double aij) const {
        const Row other = row_of(j);
        const bool negative = g.diagonal[j] < 0;
        double total = 0, back = 0;
        ENTRIES(k, other) {
            const double v = g.values[k];
            if (v < 0 == negative) continue;
            if (extended && g.columns[k] == i) back = v;
            else if (weight(g.columns[k])) total += v;
        }
        back = row.sum(back), total = row.sum(total) + back;
        if (total == 0) return aij;
        const double scale = aij / total;
        ENTRIES(k, other) {
            if (g.values[k] < 0 == negative) continue;
            if (double *w = weight(g.columns[k])) *w += scale * g.values[k];
        }
        row.sync();
        return scale * back;
    }

    INLINE void set_weights() const {
        const Row own = row_of(i);
        double diagonal = 0;
        ENTRIES(k, own) {
            const unsigned j = g.columns[k];
            if (j == i || g.is_dirichlet(j)) continue;
            if (double *w = weight(j)) *w += g.values[k];
            else if (!is_distributed(k)) diagonal += g.values[k];
        }
        row.sync();
        diagonal = g.diagonal[i] + row.sum(diagonal);
        LOOP (unsigned k = own.begin; k < own.end; k++)
            if (is_distributed(k)) diagonal += distribute(g.columns[k], g.values[k]);
        if (!(diagonal / g.diagonal[i] > 1e-3)) diagonal = g.diagonal[i]; // the weak connections have cancelled it
        const double scale = -1 / diagonal;
        LOOP (unsigned p = row.lane; p < row.count; p += row.lanes) row.at(p) *= scale;
    }
};

LARGE_KERNEL interpolate(Build build, Graph g, const double *label, unsigned extended) {
    build_rows(build, [&](Accumulator &row, unsigned i) {
        const Interpolation interpolation{g, label, row, i, extended != 0};
        const double own = label[i];
        row.merge(own >= 0, [](unsigned) { return List{0, 1}; }, [=](unsigned) { return unsigned(own); }, [](unsigned, double) { return 1.0; });
        interpolation.add_interpolatory();
        if (own < 0 && !row.counting && !row.full()) interpolation.set_weights();
    });
}

// mark_kept marks the weights that Truncate keeps, and scales them.
KERNEL mark_kept(Rows rows, Graph p, unsigned limit, double factor) {
    each_row(rows, p, [=](const Row &row) {
        double largest = 0, total = 0, kept = 0;
        ENTRIES(k, row) largest = fmax(largest, fabs(p.values[k])), total += p.values[k];
        largest = row.most(largest), total = row.sum(total);

        Best last{INFINITY, 0}; // of the limit largest, which are found one by one
        const auto is_beyond = [&](unsigned k) {
            const double v = fabs(p.values[k]);
            return v < last.score || (v == last.score && k > last.entry);
        };
        const bool limited = limit > 0 && limit < row.end - row.begin;
        LOOP (unsigned taken = 0; limited && taken < limit; taken++) {
            Best next;
            ENTRIES(k, row) if (is_beyond(k)) next.offer(fabs(p.values[k]), k);
            next.agree(row);
            last = next;
        }
        ENTRIES(k, row) {
            const bool keep = fabs(p.values[k]) >= factor * largest && !(limited && is_beyond(k));
            p.marks[k] = Mark(keep);
            if (keep) kept += p.values[k];
        }
        kept = row.sum(kept);
        if (kept == 0) return;
        const double scale = total / kept;
        ENTRIES(k, row) p.values[k] *= scale;
    });
}
