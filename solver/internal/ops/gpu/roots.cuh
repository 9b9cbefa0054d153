// ops.Aggregator. A point's owner is the root of its aggregate, or NONE while it is free.
#pragma once
#include "reduce.cuh"
#include "rows.cuh"

constexpr unsigned MAX_WINDOW = 1 << 16; // ops.MaxWindow

KERNEL free_points(unsigned n, unsigned *owner) { EACH(i, n) owner[i] = NONE; }

// count_links counts the Mutual links between the rows, and those of them that leave their windows.
KERNEL count_links(Rows rows, Graph g, unsigned window, Totals totals) {
    unsigned links = 0, cut = 0;
    each_row(rows, g, [&](const Row &row) {
        const unsigned first = row.i / window * window;
        ENTRIES(k, row) {
            const unsigned j = g.columns[k];
            if (g.has(k, MUTUAL) && j < rows.n) links++, cut += j - first >= window;
        }
    });
    totals.finish<Sum>(links, 0);
    totals.finish<Sum>(cut, 1);
}

// Window is the points from first to first + size, of n in all, with a bit for each that is taken.
struct Window {
    const Graph &g;
    unsigned n, first, size, *bits;

    INLINE bool is_taken(unsigned p) const { return p < size && bits[p / WARP] >> p % WARP & 1; }

    // nearby is zero if point p cannot be a root. Otherwise it is p and its neighbours, as far as p's word of bits has them.
    INLINE unsigned nearby(unsigned p, unsigned begin, unsigned end) const {
        unsigned near = 1u << p % WARP, links = 0, inside = 0;
        if (is_taken(p)) return 0;
        if (end - begin > g.dense_row) return g.is_dirichlet(first + p) ? 0 : near;
        LOOP (unsigned k = begin; k < end; k++) {
            if (!g.has(k, MUTUAL)) continue;
            const unsigned j = g.columns[k], q = j - first;
            if (j >= n || is_taken(q)) return 0;
            links++, inside += q < size;
            if (q / WARP == p / WARP) near |= 1u << q % WARP;
        }
        return links > 0 && 2 * inside >= links ? near : 0;
    }

    // try_root is for a whole warp. It makes p a root, unless one of its neighbours is taken.
    INLINE void try_root(unsigned p, unsigned begin, unsigned end, unsigned *owner) const {
        const auto member = [&](unsigned k) { // the root stands just past the end of its row
            if (k >= end) return k == end ? p : NONE;
            const unsigned q = g.columns[k] - first;
            return g.has(k, MUTUAL) ? q : NONE;
        };
        const auto take = [&](unsigned q) {
            if (q < size) atomicOr(bits + q / WARP, 1u << q % WARP), owner[first + q] = first + p;
        };
        const unsigned k = begin + threadIdx.x % WARP, own = member(k);
        bool blocked = is_taken(own);
        LOOP (unsigned more = k + WARP; more <= end; more += WARP) blocked |= is_taken(member(more));
        __syncwarp();
        if (__any_sync(ALL_LANES, blocked)) return;
        take(own);
        LOOP (unsigned more = k + WARP; more <= end; more += WARP) take(member(more));
        __syncwarp();
    }
};

// sweep_windows has a block for each window, which takes THREADS points at a time. All its threads rule out
// those that earlier roots have blocked. That leaves little for the serial part, in which the warps take turns.
KERNEL sweep_windows(unsigned n, Graph g, unsigned window, unsigned *owner) {
    __shared__ unsigned bits[MAX_WINDOW / WARP];
    const Window w{g, n, blockIdx.x * window, min(window, n - blockIdx.x * window), bits};
    const unsigned lane = threadIdx.x % WARP;
    LOOP (unsigned word = threadIdx.x; word < MAX_WINDOW / WARP; word += THREADS) bits[word] = 0;
    LOOP (unsigned p = threadIdx.x; p - threadIdx.x < w.size; p += THREADS) {
        const unsigned i = w.first + min(p, w.size - 1), begin = g.offsets[i], end = g.offsets[i + 1];
        __syncthreads();
        unsigned near = p < w.size ? w.nearby(p, begin, end) : 0;
        LOOP (unsigned turn = 0; turn < THREADS / WARP; turn++) {
            __syncthreads();
            if (turn != threadIdx.x / WARP) continue;
            while (const unsigned left = __ballot_sync(ALL_LANES, near && !(near & bits[p / WARP]))) {
                const unsigned next = __ffs(left) - 1;
                w.try_root(p - lane + next, __shfl_sync(ALL_LANES, begin, next), __shfl_sync(ALL_LANES, end, next), owner);
                if (lane == next) near = 0;
            }
        }
    }
}

// mis2_claim and mis2_win are a round of MIS-2 among the listed points. Each that may be a root stakes its priority
// on itself and its neighbours, and goes on the next list. One that holds all those stakes then has the points.
KERNEL mis2_claim(Rows rows, Graph g, const unsigned *list, unsigned n, const unsigned *owner, double share, unsigned *stakes,
                  unsigned *next, unsigned long long *count) {
    each_row(rows, g.offsets, list, [=](const Row &row) {
        if (owner[row.i] != NONE) return;
        unsigned links = 0, free = 0;
        bool has_ghost = false;
        ENTRIES(k, row) {
            if (!g.has(k, MUTUAL)) continue;
            const unsigned j = g.columns[k];
            if (j >= n) has_ghost = true;
            else links++, free += owner[j] == NONE;
        }
        links = row.sum(links), free = row.sum(free);
        const bool may = row.end - row.begin > g.dense_row ? !g.is_dirichlet(row.i) : links > 0 && free >= share * links;
        if (row.any(has_ghost) || !may) return;
        if (row.leads()) next[atomicAdd(count, 1)] = row.i, atomicMax(stakes + row.i, priority(row.i));
        ENTRIES(k, row) if (g.has(k, MUTUAL)) atomicMax(stakes + g.columns[k], priority(row.i));
    });
}

KERNEL mis2_win(Rows rows, Graph g, const unsigned *list, const unsigned *stakes, unsigned *owner) {
    each_row(rows, g.offsets, list, [=](const Row &row) {
        const unsigned own = priority(row.i);
        if (stakes[row.i] != own) return;
        bool beaten = false;
        ENTRIES(k, row) beaten |= g.has(k, MUTUAL) && stakes[g.columns[k]] != own;
        if (row.any(beaten)) return;
        if (row.leads()) owner[row.i] = row.i;
        ENTRIES(k, row) if (g.has(k, MUTUAL) && owner[g.columns[k]] == NONE) owner[g.columns[k]] = row.i;
    });
}

KERNEL count_roots(unsigned n, const unsigned *owner, unsigned *counts) { EACH(i, n) counts[i] = owner[i] == i; }

KERNEL label_owned(unsigned n, double *label, const unsigned *owner, const unsigned *offsets, double first) {
    EACH(i, n) label[i] = owner[i] == NONE ? UNDECIDED : first + offsets[owner[i]];
}
