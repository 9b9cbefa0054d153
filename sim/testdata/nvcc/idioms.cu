// Threads that work together through global memory. Each kernel leaves the sum of its input, one int for each thread,
// in out[0], and finds the rest of out zero. With wrong set it has a fault, at the line marked with its name.
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdio.h>
#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, bool wrong)

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ int block_sum(int x) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, x);
    __syncthreads();
    return total;
}

KERNEL(atomic_add) {
    if (wrong) *out += in[id()]; // atomic_add
    else atomicAdd(out, in[id()]);
}

KERNEL(scope) {
    if (wrong) atomicAdd_block(out, in[id()]); // scope
    else atomicAdd_system(out, in[id()]);
}

KERNEL(compare_and_swap) {
    int seen = *out, expected;
    if (wrong) *out = id(); // compare_and_swap
    do {
        expected = seen;
        seen = atomicCAS(out, expected, expected + in[id()]);
    } while (seen != expected);
}

__device__ unsigned tickets;

KERNEL(last_block) {
    __shared__ bool last;
    const int sum = block_sum(in[id()]);
    if (threadIdx.x == 0) {
        out[1 + blockIdx.x] = sum; // last_block
        if (wrong) __threadfence_block();
        else __threadfence();
        last = atomicInc(&tickets, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (!last) return;
    const int total = block_sum(threadIdx.x < gridDim.x ? out[1 + threadIdx.x] : 0);
    if (threadIdx.x == 0) *out = total, tickets = 0;
}

KERNEL(spin_lock) {
    if (threadIdx.x % 16 != 0) return;
    int sum = 0, *lock = out + 1 + (wrong && blockIdx.x == 2);
    for (int i = 0; i < 16; i++) sum += in[id() + i];
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *out += sum; // spin_lock
    __threadfence();
    atomicExch(lock, 0);
}

// Decoupled look-back: a block publishes its own sum, and then the sum of all blocks up to it.
KERNEL(look_back) {
    using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
    int sum = block_sum(in[id()]), *states = out + 1, *sums = states + gridDim.x;
    if (threadIdx.x != 0) return;
    const auto publish = [&](int state) {
        sums[2 * blockIdx.x + state - 1] = sum; // look_back
        if (wrong) Flag(states[blockIdx.x]).store(state, cuda::memory_order_relaxed);
        else Flag(states[blockIdx.x]).store(state, cuda::memory_order_release);
    };
    publish(1);
    for (int b = int(blockIdx.x) - 1, state = 0; b >= 0 && state != 2; b--) {
        while ((state = Flag(states[b]).load(cuda::memory_order_acquire)) == 0) __nanosleep(10);
        sum += sums[2 * b + state - 1];
    }
    publish(2);
    if (blockIdx.x == gridDim.x - 1) *out = sum;
}

// A tree of sums, with a barrier across the grid at each level.
KERNEL(grid_barrier) {
    const int n = gridDim.x * blockDim.x;
    int *sums = out + 2, goal = 0;
    sums[id()] = in[id()];
    for (int half = n / 2; half > 0; half /= 2) {
        goal += gridDim.x;
        __syncthreads();
        if (threadIdx.x == 0) {
            if (!wrong) __threadfence();
            atomicAdd(out + 1, 1);
            while (*(volatile int *)(out + 1) < goal) {}
        }
        __syncthreads();
        if (id() < half) sums[id()] += sums[id() + half]; // grid_barrier
    }
    if (id() == 0) *out = *sums;
}

KERNEL(between_warps) {
    out[1 + id()] = in[id()];
    if (!wrong) __syncthreads();
    atomicAdd(out, out[1 + (id() ^ 32)]); // between_warps
}

KERNEL(shared_barrier) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = in[id()];
    if (!wrong) __syncthreads();
    atomicAdd(out, tile[63 - threadIdx.x]); // shared_barrier
}

KERNEL(stray) {
    atomicAdd(out, in[id() + wrong]); // stray
}

#if __CUDA_ARCH__ >= 800
KERNEL(async_wait) {
    __shared__ int tile[64];
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(unsigned(__cvta_generic_to_shared(tile + threadIdx.x))), "l"(in + id()) : "memory");
    if (!wrong) asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    atomicAdd(out, tile[63 - threadIdx.x]); // async_wait
}
#endif

struct Counters {
    float4 four;
    double d;
    unsigned long long wide;
    half2 pair;
    __nv_bfloat162 brain;
    half single;
    unsigned short narrow;
};

__device__ Counters counters;

// Every thread counts itself in every type. The next kernel prints the counts.
extern "C" __global__ void count() {
    Counters &c = counters;
    atomicAdd(&c.d, 1.0), atomicMax(&c.wide, 1ull << 40 | id()), atomicAdd(&c.pair, __floats2half2_rn(1, 2)), atomicAdd(&c.single, half(0.5f));
    cuda::atomic_ref<float, cuda::thread_scope_system>(c.four.x).fetch_add(1);
    for (unsigned short seen = 0, expected = 1; seen != expected;) expected = seen, seen = atomicCAS(&c.narrow, expected, expected + 1);
#if __CUDA_ARCH__ >= 800
    atomicAdd(&c.brain, __floats2bfloat162_rn(1, 1));
#else
    c.brain = __floats2bfloat162_rn(64, 64);
#endif
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 13
    atomicAdd(&c.four, float4{0, 0, 0, 1});
#else
    atomicAdd(&c.four.w, 1);
#endif
}

extern "C" __global__ void print() {
    const Counters &c = counters;
    printf("%s: %5.1f %#llx %g %g %g %hu %g %.0e%c", "counts", c.d, c.wide, __high2float(c.pair), float(c.single), __low2float(c.brain), c.narrow, c.four.x, c.four.w, '\n');
}
