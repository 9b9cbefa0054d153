// Asynchronous copies. Each kernel reverses every tile of 256 ints, with one block of 64 threads for four tiles.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>
#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out)

constexpr int TILE = 256, TILES = 4, BYTES = TILE * sizeof(int);
__shared__ alignas(16) int stage[2][TILE];

__device__ const int *source(const int *in, int tile) { return in + (blockIdx.x * TILES + tile) * TILE; }

__device__ void consume(int *out, int tile) {
    for (int i = threadIdx.x; i < TILE; i += blockDim.x) out[(blockIdx.x * TILES + tile) * TILE + i] = stage[tile % 2][TILE - 1 - i];
}

KERNEL(primitives) {
    for (int tile = 0; tile <= TILES; tile++) {
        if (tile < TILES) __pipeline_memcpy_async(&stage[tile % 2][4 * threadIdx.x], source(in, tile) + 4 * threadIdx.x, 16);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        if (tile > 0) consume(out, tile - 1);
        __syncthreads();
    }
}

KERNEL(thread_pipeline) {
    auto pipe = cuda::make_pipeline();
    for (int tile = 0; tile < TILES; tile++) {
        pipe.producer_acquire();
        cuda::memcpy_async(&stage[tile % 2][4 * threadIdx.x], source(in, tile) + 4 * threadIdx.x, 16, pipe);
        pipe.producer_commit();
        pipe.consumer_wait();
        __syncthreads();
        consume(out, tile);
        pipe.consumer_release();
    }
}

KERNEL(block_pipeline) {
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipe = cuda::make_pipeline(block, &state);
    for (int tile = 0, fetched = 0; tile < TILES; tile++) {
        for (; fetched < TILES && fetched < tile + 2; fetched++) {
            pipe.producer_acquire();
            cuda::memcpy_async(block, stage[fetched % 2], source(in, fetched), BYTES, pipe);
            pipe.producer_commit();
        }
        pipe.consumer_wait();
        consume(out, tile);
        pipe.consumer_release();
    }
}

KERNEL(with_barrier) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, block.size());
    block.sync();
    for (int tile = 0; tile < TILES; tile++) {
        cuda::memcpy_async(block, stage[tile % 2], source(in, tile), cuda::aligned_size_t<16>(BYTES), barrier);
        barrier.arrive_and_wait();
        consume(out, tile);
    }
}

KERNEL(with_group) {
    auto block = cg::this_thread_block();
    for (int tile = 0; tile < TILES; tile++) {
        cg::memcpy_async(block, stage[tile % 2], source(in, tile), sizeof stage[0]);
        cg::wait(block);
        consume(out, tile);
    }
}
