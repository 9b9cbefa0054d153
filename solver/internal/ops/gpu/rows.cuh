// The loop over the rows of a matrix. A row is shared among a team of 2^shift
// neighbouring lanes, which the host chooses from the mean row length, so that
// loads stay coalesced. A row far longer than that gets the whole warp.
#pragma once
#include "common.cuh"

// Team is one thread's view of its team, all of which must call a method together.
struct Team {
    unsigned lanes, lane, mask;

    INLINE explicit Team(unsigned shift)
        : lanes(1u << shift), lane(threadIdx.x & (lanes - 1)), mask(ALL_LANES >> (WARP - lanes) << (threadIdx.x % WARP - lane)) {}

    INLINE bool leads() const { return lane == 0; }
    INLINE void sync() const {
        if (lanes > 1) __syncwarp(mask);
    }

    // reduce gives every lane the same bits.
    template <class Op, class T> INLINE T reduce(T v) const {
        LOOP (unsigned step = lanes / 2; step > 0; step /= 2) v = Op::of(v, __shfl_xor_sync(mask, v, step));
        return v;
    }
    template <class T> INLINE T sum(T v) const { return reduce<Sum>(v); }
    INLINE double most(double v) const { return reduce<Max>(v); }
    INLINE bool any(bool p) const { return lanes > 1 ? __any_sync(mask, p) : p; }

    // enlist gives the lanes that want one the numbers from count on, in order, and advances count.
    INLINE unsigned enlist(bool wants, unsigned &count) const {
        const unsigned first = count;
        if (lanes == 1) {
            count += wants;
            return first;
        }
        const unsigned votes = __ballot_sync(mask, wants) & mask;
        count += __popc(votes);
        return first + __popc(votes & lower_lanes());
    }
};

// Best finds the first of a row's entries that has the largest score, which is not negative.
struct Best {
    double score = -1;
    unsigned entry = NONE;

    INLINE void offer(double s, unsigned k) {
        if (s > score) score = s, entry = k;
    }
    INLINE void agree(const Team &team) {
        const double top = team.most(score);
        entry = team.reduce<Min>(score == top ? entry : NONE);
        score = top;
    }
};

// Rows is how many rows a launch has, and the size of their teams.
struct Rows {
    unsigned n, shift;
};

// Row is row i, whose entries are from begin to end, and the team that has it.
struct Row : Team {
    unsigned i, begin, end;
};

// ENTRIES is the loop over this lane's entries of a row.
#define ENTRIES(k, row) LOOP (unsigned k = (row).begin + (row).lane; k < (row).end; k += (row).lanes)

constexpr unsigned LONG_ROW = 64; // entries for each lane

// each_row calls body with each of the rows in list or, if that is null, with the first rows.n.
// Before each turn the whole warp calls prepare, with the rows that its teams are about to have.
template <class Body, class Prepare>
INLINE void each_row(Rows rows, const unsigned *offsets, const unsigned *list, Body body, Prepare prepare) {
    const auto load = [=](unsigned r, unsigned shift) {
        const unsigned i = list ? list[r] : r;
        return Row{Team(shift), i, offsets[i], offsets[i + 1]};
    };
    const unsigned per_block = THREADS >> rows.shift;
    LOOP (unsigned first = blockIdx.x * per_block + (threadIdx.x / WARP * WARP >> rows.shift); first < rows.n;
          first += gridDim.x * per_block) {
        const unsigned r = first + (threadIdx.x % WARP >> rows.shift);
        Row row = load(min(r, rows.n - 1), rows.shift);
        prepare(row);
        const bool is_long = row.end - row.begin > LONG_ROW * row.lanes;
        unsigned waiting = __ballot_sync(ALL_LANES, r < rows.n && is_long && row.leads());
        LOOP (bool live = r < rows.n && !is_long;; live = true) {
            if (live) body(row);
            // Teams shuffle under their own masks, and need not finish together. What follows uses the full mask.
            __syncwarp();
            if (!waiting) break;
            row = load(first + ((__ffs(waiting) - 1) >> rows.shift), WARP_SHIFT);
            waiting &= waiting - 1;
        }
    }
}

template <class Body> INLINE void each_row(Rows rows, const unsigned *offsets, const unsigned *list, Body body) {
    each_row(rows, offsets, list, body, [](const Row &) {});
}

template <class Body> INLINE void each_row(Rows rows, const Matrix &a, Body body) {
    each_row(rows, a.offsets, nullptr, body);
}

// each_item calls body(team, i) for each i below rows.n, for items that are all of about one size.
template <class Body> INLINE void each_item(Rows rows, Body body) {
    const unsigned per_block = THREADS >> rows.shift;
    LOOP (unsigned i = blockIdx.x * per_block + (threadIdx.x >> rows.shift); i < rows.n; i += gridDim.x * per_block) body(Team(rows.shift), i);
    __syncwarp();
}

// compact calls put(k, p) for the p-th entry k of a row for which keep(k) holds, and returns their number.
template <class Keep, class Put> INLINE unsigned compact(const Row &row, Keep keep, Put put) {
    unsigned count = 0;
    LOOP (unsigned first = row.begin; first < row.end; first += row.lanes) {
        const unsigned k = first + row.lane;
        const bool kept = k < row.end && keep(k);
        const unsigned p = row.enlist(kept, count);
        if (kept) put(k, p);
    }
    return count;
}
