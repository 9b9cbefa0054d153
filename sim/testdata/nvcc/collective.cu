// CUB and cooperative groups. Each block of 128 threads has 512 ints, and a kernel's name starts with what it does to them.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
namespace cg = cooperative_groups;
using namespace cub;

constexpr int THREADS = 128, ITEMS = 4;
using Items = int[ITEMS];

template <class Primitive> __device__ Primitive make() {
    __shared__ typename Primitive::TempStorage storage;
    return Primitive(storage);
}

#define KERNEL(name, load, store, ...)                                                                  \
    extern "C" __global__ void name(const int *in, int *out) {                                          \
        Items v;                                                                                        \
        make<BlockLoad<int, THREADS, ITEMS, BLOCK_LOAD_##load>>().Load(in + blockIdx.x * 512, v);       \
        __VA_ARGS__;                                                                                    \
        make<BlockStore<int, THREADS, ITEMS, BLOCK_STORE_##store>>().Store(out + blockIdx.x * 512, v); \
    }

// spread gives every item the first thread's total.
__device__ void spread(Items &v, int total) {
    __shared__ int first;
    if (threadIdx.x == 0) first = total;
    __syncthreads();
    for (int &item : v) item = first;
}

__device__ int own(Items &v) { return v[0] + v[1] + v[2] + v[3]; }

KERNEL(sum_warps, DIRECT, DIRECT, spread(v, make<BlockReduce<int, THREADS>>().Sum(v)))
KERNEL(sum_raking, VECTORIZE, VECTORIZE, spread(v, make<BlockReduce<int, THREADS, BLOCK_REDUCE_RAKING>>().Sum(v)))
KERNEL(sum_doubles, STRIPED, STRIPED, spread(v, make<BlockReduce<double, THREADS, BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>>().Sum(double(own(v)))))
KERNEL(scan_raking, TRANSPOSE, TRANSPOSE, make<BlockScan<int, THREADS>>().InclusiveSum(v, v))
KERNEL(scan_warps, WARP_TRANSPOSE, WARP_TRANSPOSE_TIMESLICED, make<BlockScan<int, THREADS, BLOCK_SCAN_WARP_SCANS>>().InclusiveSum(v, v))
KERNEL(sort_radix, DIRECT, DIRECT, make<BlockRadixSort<int, THREADS, ITEMS>>().Sort(v))
KERNEL(sort_pairs, DIRECT, STRIPED, float keys[ITEMS]; for (int i = 0; i < ITEMS; i++) keys[i] = -v[i];
       make<BlockRadixSort<float, THREADS, ITEMS, int>>().SortDescendingBlockedToStriped(keys, v))
KERNEL(sort_merge, DIRECT, DIRECT, make<BlockMergeSort<int, THREADS, ITEMS>>().Sort(v, [](int a, int b) { return a < b; }))

template <BlockHistogramAlgorithm algorithm> __device__ int sum_by_counting(Items &v) {
    __shared__ unsigned counts[256];
    unsigned char bins[ITEMS];
    for (int i = 0; i < ITEMS; i++) bins[i] = v[i] + 128;
    make<BlockHistogram<unsigned char, THREADS, ITEMS, 256, algorithm>>().Histogram(bins, counts);
    __syncthreads();
    int total = 0;
    for (int bin = 0; bin < 256 && threadIdx.x == 0; bin++) total += (bin - 128) * counts[bin];
    return total;
}
KERNEL(sum_histogram, DIRECT, DIRECT, spread(v, sum_by_counting<BLOCK_HISTO_SORT>(v)))
KERNEL(sum_atomic_histogram, DIRECT, DIRECT, spread(v, sum_by_counting<BLOCK_HISTO_ATOMIC>(v)))

// gather adds up the parts that some threads have.
__device__ int gather(bool has, int part) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    if (has) atomicAdd_block(&total, part);
    __syncthreads();
    return total;
}

template <class Group> __device__ int by_reduce(Group g, int x) { return gather(g.thread_rank() == 0, cg::reduce(g, x, cg::plus<int>())); }
template <class Group> __device__ int by_scan(Group g, int x) { return gather(g.thread_rank() == g.size() - 1, cg::inclusive_scan(g, x)); }
template <int N> __device__ auto tile() {
    __shared__ cg::block_tile_memory<THREADS> memory;
    return cg::tiled_partition<N>(cg::this_thread_block(memory));
}

KERNEL(sum_tiles, DIRECT, DIRECT, spread(v, by_reduce(tile<8>(), own(v))))
KERNEL(sum_wide_tiles, DIRECT, DIRECT, spread(v, by_reduce(tile<64>(), own(v))))
KERNEL(sum_scanned_tiles, DIRECT, DIRECT, spread(v, by_scan(tile<64>(), own(v))))
KERNEL(sum_labelled, DIRECT, DIRECT, spread(v, by_scan(cg::labeled_partition(tile<32>(), v[0] & 3), own(v))))
KERNEL(sum_halves, DIRECT, DIRECT, spread(v, by_reduce(cg::binary_partition(tile<32>(), v[0] > 0), own(v))))

template <int LANES> __device__ int by_logical_warps(int x) {
    __shared__ typename WarpReduce<int, LANES>::TempStorage reduce[THREADS / LANES];
    __shared__ typename WarpScan<int, LANES>::TempStorage scan[THREADS / LANES];
    int before;
    WarpScan<int, LANES>(scan[threadIdx.x / LANES]).ExclusiveSum(x, before);
    const int sum = WarpReduce<int, LANES>(reduce[threadIdx.x / LANES]).Sum(x), lane = threadIdx.x % LANES;
    return gather(lane == 0 || lane == LANES - 1, lane == 0 ? 2 * sum : -before - x);
}
KERNEL(sum_logical_warps, DIRECT, DIRECT, spread(v, by_logical_warps<16>(own(v))))
