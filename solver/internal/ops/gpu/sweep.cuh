// The greedy sweeps of ops.Aggregator. Each block has one window of the rows, and takes THREADS of them at a time.
// All its threads rule out what earlier roots have blocked. That leaves little for the serial part, in which the warps take turns.
#pragma once
#include "reduce.cuh"
#include "rows.cuh"

constexpr unsigned MAX_WINDOW = 1 << 16; // ops.MaxWindow

// count_links counts the Mutual links between the rows, or all if g has no marks, and those of them that leave their windows.
KERNEL count_links(Rows rows, Graph g, unsigned window, Totals totals) {
    unsigned links = 0, cut = 0;
    each_row(rows, g, [&](const Row &row) {
        const unsigned first = row.i / window * window;
        ENTRIES(k, row) {
            const unsigned j = g.columns[k];
            if ((!g.marks || g.has(k, MUTUAL)) && j < rows.n) links++, cut += j - first >= window;
        }
    });
    totals.finish<Sum>(links, 0);
    totals.finish<Sum>(cut, 1);
}

// Window is the points from first to first + size, which it numbers from zero. Each has a bit that says whether it is taken.
struct Window {
    unsigned first, size, *bits, *owner;

    INLINE Window(unsigned n, unsigned window, unsigned *owner) : first(blockIdx.x * window), size(min(window, n - first)), owner(owner) {
        __shared__ unsigned words[MAX_WINDOW / WARP];
        bits = words;
    }

    INLINE bool is_taken(unsigned p) const { return p < size && bits[p / WARP] >> p % WARP & 1; }
    INLINE void take(unsigned p, unsigned root) const {
        if (p < size) atomicOr(bits + p / WARP, 1u << p % WARP), owner[first + p] = first + root;
    }

    // sweep starts with the points taken for which taken(p) holds. One thread calls needs(p, begin, end) with a free point's row. That returns
    // zero if p cannot be a root, and otherwise those bits of p's own word that must stay free. Its whole warp then calls try_root likewise.
    template <class Taken, class Needs, class Try> INLINE void sweep(const unsigned *offsets, Taken taken, Needs needs, Try try_root) const {
        const unsigned lane = threadIdx.x % WARP;
        LOOP (unsigned p = threadIdx.x; p - lane < size; p += THREADS) {
            const unsigned word = __ballot_sync(ALL_LANES, p < size && taken(p));
            if (lane == 0) bits[p / WARP] = word;
        }
        LOOP (unsigned p = threadIdx.x; p - threadIdx.x < size; p += THREADS) {
            const unsigned i = first + min(p, size - 1), begin = offsets[i], end = offsets[i + 1];
            __syncthreads();
            unsigned needed = p < size && !is_taken(p) ? needs(p, begin, end) : 0;
            LOOP (unsigned turn = 0; turn < THREADS / WARP; turn++) {
                __syncthreads();
                while (turn == threadIdx.x / WARP) {
                    const unsigned left = __ballot_sync(ALL_LANES, needed && !(needed & bits[p / WARP])), next = __ffs(left) - 1;
                    if (!left) break;
                    try_root(p - lane + next, __shfl_sync(ALL_LANES, begin, next), __shfl_sync(ALL_LANES, end, next));
                    __syncwarp();
                    if (lane == next) needed = 0;
                }
            }
        }
    }
};

KERNEL sweep_aggregates(unsigned n, Graph g, unsigned window, unsigned *owner) {
    const Window w(n, window, owner);
    const auto needs = [&](unsigned p, unsigned begin, unsigned end) {
        unsigned needed = 1u << p % WARP, links = 0, inside = 0;
        if (end - begin > g.dense_row) return g.is_dirichlet(w.first + p) ? 0u : needed;
        LOOP (unsigned k = begin; k < end; k++) {
            if (!g.has(k, MUTUAL)) continue;
            const unsigned j = g.columns[k], q = j - w.first;
            if (j >= n || w.is_taken(q)) return 0u;
            links++, inside += q < w.size;
            if (q / WARP == p / WARP) needed |= 1u << q % WARP;
        }
        return links > 0 && 2 * inside >= links ? needed : 0u;
    };
    w.sweep(g.offsets, [](unsigned) { return false; }, needs, [&](unsigned p, unsigned begin, unsigned end) {
        const auto member = [&](unsigned k) { // the root stands just past the end of its row
            if (k >= end) return k == end ? p : NONE;
            const unsigned q = g.columns[k] - w.first;
            return g.has(k, MUTUAL) ? q : NONE;
        };
        const unsigned k = begin + threadIdx.x % WARP, own = member(k);
        bool blocked = w.is_taken(own);
        LOOP (unsigned more = k + WARP; more <= end; more += WARP) blocked |= w.is_taken(member(more));
        __syncwarp();
        if (__any_sync(ALL_LANES, blocked)) return;
        w.take(own, p);
        LOOP (unsigned more = k + WARP; more <= end; more += WARP) w.take(member(more), p);
    });
}

KERNEL sweep_pairs(unsigned n, Matrix weights, unsigned window, unsigned *owner, const double *label) {
    const Window w(n, window, owner);
    double heaviest = 0; // in this thread's row
    const auto needs = [&](unsigned p, unsigned begin, unsigned end) {
        heaviest = 0;
        LOOP (unsigned k = begin; k < end; k++) heaviest = fmax(heaviest, weights.values[k]);
        return heaviest > 0 ? 1u << p % WARP : 0u;
    };
    w.sweep(weights.offsets, [&](unsigned p) { return label[w.first + p] != UNDECIDED; }, needs, [&](unsigned p, unsigned begin, unsigned end) {
        const Row row{Team(WARP_SHIFT), p, begin, end};
        Best partner;
        double outside = 0;
        ENTRIES(k, row) {
            const unsigned q = weights.columns[k] - w.first;
            if (q >= w.size) outside = fmax(outside, weights.values[k]);
            else if (!w.is_taken(q)) partner.offer(weights.values[k], k);
        }
        partner.agree(row);
        const double least = MATCH_THRESHOLD * __shfl_sync(ALL_LANES, heaviest, p % WARP);
        __syncwarp();
        if (row.any(outside > partner.score) || partner.score < least || !(partner.score > 0)) return;
        if (row.lane < 2) w.take(row.leads() ? p : weights.columns[partner.entry] - w.first, p);
    });
}
