// Small forms of the kernels that applications are made of. Each runs as 4 blocks of 128 threads, reads 512 ints from
// -128 to 127, and leaves 512 doubles in out, which it finds zero.
#include <cooperative_groups.h>
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cuda/semaphore>
#include <cuda_fp16.h>
#include <thrust/complex.h>
namespace cg = cooperative_groups;
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(128) name(const int *__restrict__ in, double *out)

constexpr int N = 512;
constexpr unsigned WARP = 0xffffffff;

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Attention of one query for each warp, with a running softmax. Keys and values are the 16 rows of 32.
KERNEL(attention) {
    const int lane = threadIdx.x % 32;
    const float q = __half2float(__int2half_rn(__ldg(in + id()))) / 128;
    float top = -INFINITY, total = 0, sum = 0;
    for (int row = 0; row < 16; row++) {
        const float k = __ldcs(in + 32 * row + lane) / 128.f;
        float score = q * k;
        for (int step = 16; step > 0; step /= 2) score += __shfl_xor_sync(WARP, score, step);
        const float next = fmaxf(top, score), fade = __expf(top - next), weight = exp2f((score - next) * 1.44269504f);
        total = total * fade + weight, sum = sum * fade + weight * k, top = next;
    }
    __stcs(out + id(), double(__fdividef(sum, total)));
}

// Weights of 4 bits become halves by their bits alone, and bytes multiply four at a time.
KERNEL(quantized) {
    const unsigned word = in[id()] * 0x9e3779b1u;
    unsigned pair;
    asm("lop3.b32 %0, %1, 0x000f000f, 0x64006400, 0xea;" : "=r"(pair) : "r"(word));
    const half2 weights = __hfma2(__hsub2(*reinterpret_cast<half2 *>(&pair), __float2half2_rn(1032)), __floats2half2_rn(2, 3), __float2half2_rn(1));
    out[id()] = __low2float(weights) + __high2float(weights) + double(__dp4a(int(word), int(__byte_perm(word, 0, 0x0123)), 0));
}

// Each byte of a word with the same byte of another.
#define BYTES(name, f) \
    KERNEL(name) { out[id()] = f(in[id()] * 0x9e3779b1u, in[id() ^ 1] * 0x85ebca6bu); }
BYTES(bytes_saturated, __vaddss4)
BYTES(bytes_average, __vavgu4)
BYTES(bytes_greater, __vcmpgts4)
BYTES(bytes_distance, __vsadu4)

__device__ unsigned long long table[1024];
__device__ int counts[1024];

// A group-by in a hash table. Lanes with one key add as one.
KERNEL(group_insert) {
    const unsigned long long key = (in[id()] + 129ull) << 32;
    unsigned slot = __umul64hi(key, 0x9e3779b97f4a7c15) % 1024;
    for (unsigned long long was; (was = atomicCAS(table + slot, 0, key)) != 0 && was != key;) slot = (slot + 1) % 1024;
    const unsigned peers = __match_any_sync(__activemask(), key);
    if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(counts + slot, __popc(peers)), atomicAdd(out + in[id()] + 128, double(__popc(peers)));
}

// Stream compaction within each block, by ballots.
KERNEL(filter) {
    __shared__ int kept[4];
    const int x = in[id()];
    const unsigned ballot = __ballot_sync(WARP, x > 0);
    unsigned below;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
    if (below == 0) kept[threadIdx.x / 32] = __popc(ballot);
    const int total = __syncthreads_count(x > 0);
    int at = __popc(ballot & below);
    for (int w = 0; w < threadIdx.x / 32; w++) at += kept[w];
    if (x > 0) out[blockIdx.x * 128 + at] = x + 1000 * total;
}

// The real part of each block's Fourier transform.
KERNEL(fft) {
    __shared__ double2 x[128];
    const int t = threadIdx.x;
    x[__brev(t) >> 25] = {double(in[id()]), 0};
    for (int span = 1; span < 128; span *= 2) {
        __syncthreads();
        if (t & span) continue;
        double s, c;
        sincospi(-double(t % span) / span, &s, &c);
        const thrust::complex<double> a(x[t].x, x[t].y), b = thrust::complex<double>(x[t + span].x, x[t + span].y) * thrust::complex<double>(c, s);
        x[t] = {(a + b).real(), (a + b).imag()}, x[t + span] = {(a - b).real(), (a - b).imag()};
    }
    __syncthreads();
    out[id()] = x[t].x;
}

KERNEL(special_functions) {
    const double x = in[id()], u = x / 129;
    out[id()] = sin(x * 1e9) + erfc(u) + lgamma(x + 129.5) + pow(2 + u, u) + atan2(x, 3.0) + cbrt(x) + fmod(x, 7.5) + erfinv(u) + j0(x) +
                log1p(u) + hypot(x, 5.0) + tanh(u) + remainder(x, 6.0) + llrint(x / 2) + tgamma(u + 2);
}

// Arithmetic modulo the prime 2^64 - 59.
KERNEL(modular) {
    unsigned long long x = in[id()] + 200;
    for (int i = 0; i < 5; i++) x = (unsigned __int128)x * x % 0xffffffffffffffc5;
    out[id()] = x >> 12;
}

struct Shape {
    __device__ virtual double area() const = 0;
};
struct Square : Shape {
    int side;
    __device__ Square(int s) : side(s) {}
    __device__ double area() const override { return side * side; }
};
struct Strip : Shape {
    int length;
    __device__ Strip(int l) : length(l) {}
    __device__ double area() const override { return length / 2.0; }
};
__device__ __noinline__ double area(const Shape &s) { return s.area(); }

KERNEL(virtual_calls) {
    const int x = in[id()];
    const Square square(x);
    const Strip strip(x);
    out[id()] = area(x & 1 ? static_cast<const Shape &>(square) : strip);
}

// Two warps load for the other two, and named barriers hand the tile over.
KERNEL(specialized_warps) {
    extern __shared__ int tile[];
    const int t = threadIdx.x % 64;
    for (int at = blockIdx.x * 128; at < (blockIdx.x + 1) * 128; at += 64) {
        if (threadIdx.x < 64) {
            tile[t] = in[at + t];
            asm volatile("bar.arrive 1, 128; bar.sync 2, 128;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 128;" ::: "memory");
            out[at + t] = tile[63 - t];
            asm volatile("bar.arrive 2, 128;" ::: "memory");
        }
    }
}

// Split-K: the blocks add to one tile in turn, as a semaphore lets them.
__device__ cuda::binary_semaphore<cuda::thread_scope_device> turn(1);

KERNEL(split_k) {
    if (threadIdx.x == 0) turn.acquire();
    __syncthreads();
    out[threadIdx.x] += in[id()];
    __syncthreads();
    if (threadIdx.x == 0) turn.release();
}

// A persistent kernel, whose warps take rows of 8 from a queue.
__device__ int next_row;

KERNEL(work_queue) {
    const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    for (;;) {
        int row = tile.thread_rank() == 0 ? atomicAdd(&next_row, 1) : 0;
        row = tile.shfl(row, 0);
        if (row >= N / 8) return;
        const int at = 8 * row + tile.thread_rank();
        out[at] = tile.shfl_up(in[at], 1);
    }
}

// The last steps of a reduction, with no barrier, as the oldest tutorials have them.
KERNEL(volatile_tail) {
    __shared__ volatile int part[128];
    const int t = threadIdx.x;
    part[t] = in[id()];
    __syncthreads();
    if (t < 64) part[t] += part[t + 64];
    __syncthreads();
    if (t >= 32) return;
    for (int step = 32; step > 0; step /= 2) {
        const int sum = part[t] + part[t + step];
        __syncwarp();
        part[t] = sum;
        __syncwarp();
    }
    if (t == 0) out[blockIdx.x] = part[0];
}

// Each warp sorts its values, and the block takes the differences of neighbours.
KERNEL(gaps) {
    using Sort = cub::WarpMergeSort<int, 1>;
    using Difference = cub::BlockAdjacentDifference<int, 128>;
    __shared__ Sort::TempStorage sort[4];
    __shared__ Difference::TempStorage difference;
    int v[1] = {in[id()]}, gap[1];
    Sort(sort[threadIdx.x / 32]).Sort(v, [](int a, int b) { return a < b; });
    Difference(difference).SubtractLeft(v, gap, [](int a, int b) { return a - b; });
    out[id()] = gap[0];
}

// A step of sequence alignment, in the instructions that compute_90 has for it.
KERNEL(alignment) {
    const int a = in[id()], b = in[id() ^ 1], c = in[id() ^ 2];
    out[id()] = __viaddmax_s32_relu(a, b, c) + 1000 * __vimin3_s32(a, b, c) + 1e6 * short(__viaddmax_s16x2(a, b, c));
}

// Loads with the cache hints of tuned kernels.
KERNEL(cache_hints) {
    int4 v;
#if __CUDA_ARCH__ >= 800
    unsigned long long policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.L2::256B.v4.s32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(in + id() / 4 * 4), "l"(policy));
#else
    v = __ldcg(reinterpret_cast<const int4 *>(in) + id() / 4);
#endif
    __stwt(out + id(), double(v.x + v.y + v.z + v.w));
}
