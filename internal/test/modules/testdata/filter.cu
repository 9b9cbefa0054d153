// Kernels for the tests of modules.

__constant__ float taps[3];
__device__ unsigned launches = 100;

struct Clamp {
  char on;
  double limit;
};

// y = gain * (taps * x), for n elements of y and two more of x.
extern "C" __global__ void filter(float* y, const float* x, int n, float gain, Clamp clamp) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) launches++;
  if (i >= n) return;
  float v = gain * (taps[0] * x[i] + taps[1] * x[i + 1] + taps[2] * x[i + 2]);
  y[i] = clamp.on && v > clamp.limit ? clamp.limit : v;
}

// Reverses n elements in one block, through dynamic shared memory and 1 KiB of its own.
extern "C" __global__ void __launch_bounds__(256) reverse(int* x, int n) {
  extern __shared__ int staged[];
  __shared__ int first[256];
  first[threadIdx.x] = threadIdx.x;
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
  __syncthreads();
  for (int i = first[blockDim.x - 1 - threadIdx.x]; i < n; i += blockDim.x) x[i] = staged[n - 1 - i];
}

#if __CUDACC_VER_MAJOR__ >= 13
struct Wide {
  char bytes[5000];
};

extern "C" __global__ void wide(char* last, Wide w) { *last = w.bytes[4999]; }
#endif
