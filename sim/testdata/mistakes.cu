// Kernels that are right or wrong according to how they are launched.

// Stores to every step-th of n elements.
extern "C" __global__ void put(int *p, int n, int step) {
    int i = (blockIdx.x * blockDim.x + threadIdx.x) * step;
    if (i < n) p[i] = i;
}

// Adds n elements to a total.
extern "C" __global__ void sum(const int *p, int n, int *total) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(total, p[i]);
}

// Reverses 64 elements through shared memory, with a barrier or without.
extern "C" __global__ void reverse(int *p, int barrier) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = p[threadIdx.x];
    if (barrier) __syncthreads();
    p[threadIdx.x] = tile[63 - threadIdx.x];
}

// Stores to n elements of an array, and of another that it finds through a table.
extern "C" __global__ void both(int *p, int **table, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) p[i] = table[0][i] = i;
}

// Counts its threads. The first may clear the total, too late for the other blocks.
extern "C" __global__ void count(int *total, int clear) {
    if (clear && blockIdx.x == 0 && threadIdx.x == 0) *total = 0;
    __syncthreads();
    atomicAdd(total, 1);
}

// Divides elements by the first. The first warp has most to do, so it stores after the others have loaded.
extern "C" __global__ void normalise(float *p, int barrier) {
    const float first = p[0];
    float x = p[threadIdx.x];
    if (barrier) __syncthreads();
    for (int i = 0; threadIdx.x < 32 && i < 20000; i++) x = x * 0.5f + 1;
    p[threadIdx.x] = x / first;
}

__device__ int tickets, ready;

// Each block takes a ticket.
extern "C" __global__ void ticket(int *p, int atomic) { p[blockIdx.x] = atomic ? atomicAdd(&tickets, 1) : tickets++; }

// The last block hands a value to the first, with a fence or without.
extern "C" __global__ void hand_over(int *p, int fence) {
    if (blockIdx.x == gridDim.x - 1) {
        p[1] = 42;
        if (fence) __threadfence();
        atomicExch(&ready, 1);
    } else if (blockIdx.x == 0) {
        while (atomicAdd(&ready, 0) == 0) {}
        __threadfence();
        p[0] = p[1];
    }
}
