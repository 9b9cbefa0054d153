// The types and constants of package ops, and the loop over a vector.
#pragma once

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS) void
// A LARGE_KERNEL may have 64 registers. Left to itself, ptxas would spill some of them to fit more blocks.
#define LARGE_KERNEL extern "C" __global__ __launch_bounds__(THREADS, 4) void
// No function has internal linkage: nvcc would put a hash of this folder's path in the PTX.
#define INLINE __device__ __forceinline__
#define LOOP _Pragma("unroll 1") for
#define EACH(i, n) LOOP (unsigned i = blockIdx.x * THREADS + threadIdx.x; i < (n); i += gridDim.x * THREADS)

constexpr unsigned THREADS = 256, WARP = 32, WARP_SHIFT = 5, ALL_LANES = 0xffffffffu;
constexpr unsigned NONE = 0xffffffffu; // in place of an index

constexpr double UNDECIDED = -1, SELECTED = -2, EXCLUDED = -3;
constexpr double MATCH_THRESHOLD = 0.25;
enum Mark : unsigned char { ANY_ENTRY, STRONG, MUTUAL };

struct Matrix {
    unsigned *offsets, *columns;
    double *values;

    INLINE unsigned length(unsigned i) const { return offsets[i + 1] - offsets[i]; }
};

struct Block {
    unsigned rows, cols;
};

// Node is where a row of blocks lies: its columns from begin to end, and its scalar rows among the values.
struct Node {
    unsigned begin, end, first, stride;

    INLINE Node(const unsigned *offsets, Block block, unsigned i)
        : begin(offsets[i]), end(offsets[i + 1]), first(begin * block.rows * block.cols), stride((end - begin) * block.cols) {}

    INLINE unsigned row(unsigned r) const { return first + r * stride; }
};

struct Graph : Matrix {
    double *diagonal;
    Mark *marks;
    unsigned dense_row;

    INLINE bool has(unsigned k, unsigned mark) const { return marks[k] & mark; }
    INLINE bool is_dirichlet(unsigned i) const { return diagonal[i] == 0; }
    INLINE bool is_dense_row(unsigned i) const { return length(i) > dense_row; }
};

INLINE bool is_finite(double v) { return fabs(v) <= 1.7976931348623157e308; }

// magnitude counts NaN as infinite.
INLINE double magnitude(double v) { return is_finite(v) ? fabs(v) : INFINITY; }

// hash_random is ops.Random.
INLINE double hash_random(unsigned long long i) {
    unsigned long long z = (i + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return double((z ^ z >> 31) >> 11 | 1) * 0x1p-53;
}

// priority is a fixed shuffle of the 32-bit numbers, so there are no ties.
INLINE unsigned priority(unsigned i) {
    i *= 0x9e3779b1u;
    return (i ^ i >> 15) * 0x85ebca6bu;
}

// lower_lanes has a bit for each lane of the warp below this one.
INLINE unsigned lower_lanes() { return (1u << threadIdx.x % WARP) - 1; }

// sum_through adds to v those of every lower lane that is a multiple of stride away. The whole warp must call it.
INLINE unsigned sum_through(unsigned v, unsigned stride = 1) {
    for (unsigned step = stride; step < WARP; step *= 2) {
        const unsigned lower = __shfl_up_sync(ALL_LANES, v, step);
        if (threadIdx.x % WARP >= step) v += lower;
    }
    return v;
}

struct Sum {
    template <class T> static INLINE T of(T a, T b) { return a + b; }
};

// Max is for numbers that are not negative, so that zero is its identity too.
struct Max {
    template <class T> static INLINE T of(T a, T b) { return max(a, b); }
};

struct Min {
    template <class T> static INLINE T of(T a, T b) { return min(a, b); }
};
