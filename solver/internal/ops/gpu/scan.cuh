// Counts to offsets, in two launches of the same grid. Each block has one stretch
// of the counts: scan_sums leaves the stretches' sums among a reduction's partial
// results, and scan_apply starts each stretch from those before it.
#pragma once
#include "reduce.cuh"

constexpr unsigned SCAN_RUN = 4; // neighbouring counts that one thread takes at a time, as an aligned uint4

// The sums are doubles, so that one too large for 32 bits shows in the total.
KERNEL scan_sums(unsigned n, unsigned stretch, const unsigned *counts, Totals totals) {
    const unsigned begin = blockIdx.x * stretch, end = min(n, begin + stretch);
    double s = 0;
    LOOP (unsigned i = begin + threadIdx.x; i < end; i += THREADS) s += counts[i];
    totals.finish<Sum>(s);
}

// scan_apply replaces each of n counts, and the place after them, by the sum of those before it.
KERNEL scan_apply(unsigned n, unsigned stretch, unsigned *counts, const double *partials) {
    __shared__ unsigned warps[THREADS / WARP], start;
    double before = 0;
    if (blockIdx.x > 0) {
        LOOP (unsigned b = threadIdx.x; b < blockIdx.x; b += THREADS) before += partials[b];
        before = across_block<Sum>(before);
    }
    if (threadIdx.x == 0) start = unsigned(before);
    const unsigned end = min(n + 1, (blockIdx.x + 1) * stretch), lane = threadIdx.x % WARP;
    LOOP (unsigned tile = blockIdx.x * stretch; tile < end; tile += THREADS * SCAN_RUN) {
        const unsigned first = tile + threadIdx.x * SCAN_RUN;
        const bool whole = first + SCAN_RUN <= n;
        uint4 *four = reinterpret_cast<uint4 *>(counts + first);
        const auto count = [=](unsigned u) { return first + u < n ? counts[first + u] : 0; };
        const uint4 own = whole ? *four : make_uint4(count(0), count(1), count(2), 0);
        const unsigned run = own.x + own.y + own.z + own.w, through = sum_through(run);
        if (lane == WARP - 1) warps[threadIdx.x / WARP] = through;
        __syncthreads();
        unsigned sum = start + through - run;
        LOOP (unsigned w = 0; w < threadIdx.x / WARP; w++) sum += warps[w];
        const unsigned sums[] = {sum, sum + own.x, sum + own.x + own.y, sum + run - own.w};
        if (whole) *four = make_uint4(sums[0], sums[1], sums[2], sums[3]);
        else
            for (unsigned u = 0; u < SCAN_RUN; u++)
                if (first + u <= n) counts[first + u] = sums[u];
        __syncthreads();
        if (threadIdx.x == THREADS - 1) start = sum + run;
    }
}

KERNEL clear(unsigned n, unsigned *counts) { EACH(i, n) counts[i] = 0; }

KERNEL count_labels(unsigned n, const double *label, double lo, double hi, unsigned *counts) {
    EACH(i, n) counts[i] = label[i] >= lo && label[i] <= hi;
}

KERNEL enumerate(unsigned n, double *label, double which, double first, const unsigned *offsets) {
    EACH(i, n) if (label[i] == which) label[i] = first + offsets[i];
}

KERNEL tentative(unsigned n, const double *label, const double *weights, Matrix to, unsigned size) {
    EACH(i, n) {
        if (label[i] < 0) continue;
        const unsigned k = to.offsets[i];
        to.columns[k] = unsigned(label[i]);
        LOOP (unsigned v = 0; v < size; v++) to.values[k * size + v] = weights ? weights[i * size + v] : 1;
    }
}
