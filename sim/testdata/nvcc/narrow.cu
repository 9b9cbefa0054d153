// Narrow floats and packed integers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#define KERNEL extern "C" __global__ void

// Each block normalises a row of bf16 values, which are read in pairs.
KERNEL layer_norm(int pairs, const __nv_bfloat162 *x, __nv_bfloat162 *y) {
    __shared__ float partial[2][32];
    x += blockIdx.x * pairs, y += blockIdx.x * pairs;
    float sums[2] = {};
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
        const float a = __low2float(x[i]), b = __high2float(x[i]);
        sums[0] += a + b, sums[1] += a * a + b * b;
    }
    for (int j = 0; j < 2; j++) {
        for (int step = 16; step > 0; step /= 2) sums[j] += __shfl_xor_sync(~0u, sums[j], step);
        if (threadIdx.x % 32 == 0) partial[j][threadIdx.x / 32] = sums[j];
        __syncthreads();
        sums[j] = 0;
        for (int w = 0; w < blockDim.x / 32; w++) sums[j] += partial[j][w] / (2 * pairs);
    }
    const float scale = rsqrtf(sums[1] - sums[0] * sums[0] + 1e-5f);
    for (int i = threadIdx.x; i < pairs; i += blockDim.x)
        y[i] = __floats2bfloat162_rn((__low2float(x[i]) - sums[0]) * scale, (__high2float(x[i]) - sums[0]) * scale);
}

template <class T> __device__ unsigned bits(T v) {
    unsigned word = 0;
    memcpy(&word, &v, sizeof v);
    return word;
}

// For an old target the toolkit's headers work these out with integers and floats, and for a new one they are single
// instructions. So each target checks the others. Each thread writes 64 words.
KERNEL conversions(const float *in, unsigned *out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float x = in[2 * i], y = in[2 * i + 1];
    const unsigned a = bits(x), b = bits(y);
    out += 64 * i;
    const half2 h = __floats2half2_rn(x, y), swapped = __lowhigh2highlow(h);
    const __nv_bfloat162 g = __floats2bfloat162_rn(x, y);
    for (unsigned word : {bits(h), bits(g), bits(__float2bfloat16_rz(x)), bits(__float2bfloat16_rd(x)), bits(__float2bfloat16_ru(x)),
                          bits(__high2float(g)), bits(__double2half(x * 1.0000001)), bits(__double2bfloat16(x * 1.0000001)),
                          bits(__hfma2(h, swapped, h)), bits(__hlt2(h, swapped)), bits(__half2int_rz(h.x)), bits(h2rint(h))})
        *out++ = word;
    for (auto kind : {__NV_E4M3, __NV_E5M2}) {
        *out++ = __nv_cvt_float2_to_fp8x2({x, y}, __NV_SATFINITE, kind);
        *out++ = __nv_cvt_halfraw2_to_fp8x2(h, __NV_SATFINITE, kind);
        *out++ = bits(__nv_cvt_fp8x2_to_halfraw2(a, kind));
    }
    for (unsigned word : {__vimax3_s16x2_relu(a, b, a ^ b), __viaddmin_u16x2(a, b, ~a), unsigned(__viaddmax_s32_relu(a, b, -5)),
                          __vsadu2(a, b), __vabsdiffs4(a, b), __vaddss2(a, b), __vmins2(a, b), __vmaxu2(a, b), __vsub2(a, b)})
        *out++ = word;
}

#if __CUDA_ARCH__ >= 800
// Functions of pairs, in both formats. Each thread writes 16 floats.
template <class Pair> __device__ void functions(Pair p, Pair q, float *out) {
    for (Pair r : {h2exp(p), h2log(q), h2sin(p), h2sqrt(q), h2rcp(q), __hmax2(p, q), __hfma2_relu(p, q, p), __h2div(__hsub2(p, q), q)})
        *out++ = __high2float(r);
}

KERNEL pair_functions(const float *in, float *out) {
    const float x = in[threadIdx.x];
    functions(__float2half2_rn(x), __float2half2_rn(x + 3), out + 16 * threadIdx.x);
    functions(__float2bfloat162_rn(x), __float2bfloat162_rn(x + 3), out + 16 * threadIdx.x + 8);
}
#endif
