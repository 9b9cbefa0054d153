// A toy language model. Like a real one, it keeps a key for every token so far, and reads them all at each step.

const int width = 16;  // of a key

// One thread decodes each request of the batch. A negative input stands for the request's last output.
// The cache holds the keys by position, and then by request.
extern "C" __global__ void decode(int batch, const int *position, const int *input, int *cache, int *output) {
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  if (r >= batch) return;
  int token = input[r] >= 0 ? input[r] : output[r];
  for (int j = 0; j < width; j++) cache[(*position * batch + r) * width + j] = token * (j + 3) % 251;
  int score = 0;
  for (int p = 0; p <= *position; p++)
    for (int j = 0; j < width; j++) score = (score * 31 + cache[(p * batch + r) * width + j]) % 1000;
  output[r] = score;
}

extern "C" __global__ void advance(int *position) { ++*position; }
