extern "C" __global__ void multiply(int n, const long long *a, const long long *b, long long *product) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) product[i] = a[i] * b[i];
}

// Each thread adds up a share of the column, and then adds that to the total.
extern "C" __global__ void sum(int n, const long long *column, unsigned long long *total) {
  long long share = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) share += column[i];
  atomicAdd(total, (unsigned long long)share);
}
