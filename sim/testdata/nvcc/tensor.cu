// Matrix products on tensor cores. All matrices come and go as row-major floats.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;
#define KERNEL extern "C" __global__ void

template <class Layout> __device__ int place(int row, int col, int stride) {
    return std::is_same<Layout, row_major>::value ? row * stride + col : col * stride + row;
}

// One warp's D = AB + C, with every operand laid out in shared memory as asked.
template <int M, int N, int K, class In, class Stored, class Sum, class LA, class LB, class LC>
__device__ void product(const float *a, const float *b, const float *c, float *d) {
    constexpr int S = 48;
    __shared__ alignas(32) Stored sa[32 * S], sb[32 * S];
    __shared__ alignas(32) Sum sc[32 * S];
    for (int i = threadIdx.x; i < M * K; i += 32) sa[place<LA>(i / K, i % K, S)] = Stored(a[i]);
    for (int i = threadIdx.x; i < K * N; i += 32) sb[place<LB>(i / N, i % N, S)] = Stored(b[i]);
    for (int i = threadIdx.x; i < M * N; i += 32) sc[place<LC>(i / N, i % N, S)] = Sum(c[i]);
    __syncwarp();
    fragment<matrix_a, M, N, K, In, LA> fa;
    fragment<matrix_b, M, N, K, In, LB> fb;
    fragment<accumulator, M, N, K, Sum> fc;
    const layout_t layout = std::is_same<LC, row_major>::value ? mem_row_major : mem_col_major;
    load_matrix_sync(fa, sa, S);
    load_matrix_sync(fb, sb, S);
    load_matrix_sync(fc, sc, S, layout);
    mma_sync(fc, fa, fb, fc);
    store_matrix_sync(sc, fc, S, layout);
    __syncwarp();
    for (int i = threadIdx.x; i < M * N; i += 32) d[i] = float(sc[place<LC>(i / N, i % N, S)]);
}

#define ONE(name, M, N, K, In, Stored, Sum, LA, LB, LC)                                                        \
    KERNEL wmma_##M##_##N##_##K##_##name##_##LA##LB(const float *a, const float *b, const float *c, float *d) { \
        product<M, N, K, In, Stored, Sum, LA##_major, LB##_major, LC##_major>(a, b, c, d);                     \
    }
#define LAYOUTS(...) ONE(__VA_ARGS__, row, col, row) ONE(__VA_ARGS__, col, row, col) ONE(__VA_ARGS__, row, row, col) ONE(__VA_ARGS__, col, col, row)
#define SHAPES(name, In, Sum) LAYOUTS(name, 16, 16, 16, In, In, Sum) LAYOUTS(name, 8, 32, 16, In, In, Sum) LAYOUTS(name, 32, 8, 16, In, In, Sum)

SHAPES(f16, half, float)
SHAPES(f16sums, half, half)
SHAPES(s8, signed char, int)
#if __CUDA_ARCH__ >= 800
SHAPES(bf16, __nv_bfloat16, float)
LAYOUTS(tf32, 16, 16, 8, precision::tf32, float, float)
LAYOUTS(f64, 8, 8, 4, double, double, double)
#endif

KERNEL wmma_8_8_32_s4(const float *a, const float *b, const float *c, float *d) {
    __shared__ alignas(32) unsigned sa[32], sb[32];
    __shared__ alignas(32) int sc[64];
    const int t = threadIdx.x;
    sa[t] = sb[t] = 0;
    for (int i = 0; i < 8; i++) {
        sa[t] |= (int(a[8 * t + i]) & 15) << 4 * i;
        sb[t] |= (int(b[(t % 4 * 8 + i) * 8 + t / 4]) & 15) << 4 * i;
    }
    __syncwarp();
    fragment<matrix_a, 8, 8, 32, experimental::precision::s4, row_major> fa;
    fragment<matrix_b, 8, 8, 32, experimental::precision::s4, col_major> fb;
    fragment<accumulator, 8, 8, 32, int> fc;
    load_matrix_sync(fa, sa, 32);
    load_matrix_sync(fb, sb, 32);
    fill_fragment(fc, 0);
    mma_sync(fc, fa, fb, fc);
    store_matrix_sync(sc, fc, 8, mem_row_major);
    __syncwarp();
    for (int i = t; i < 64; i += 32) d[i] = sc[i] + c[i];
}

// ldmatrix feeds mma, whose result is stored by the layout that PTX gives.
KERNEL mma_16_8_8_ldmatrix(const float *a, const float *b, const float *c, float *d) {
    __shared__ alignas(16) half sa[16][8], sb[8][8];
    const int t = threadIdx.x, at = t / 4 * 8 + t % 4 * 2;
    for (int i = t; i < 128; i += 32) sa[i / 8][i % 8] = a[i];
    for (int i = t; i < 64; i += 32) sb[i / 8][i % 8] = b[i];
    __syncwarp();
    unsigned a0, a1, b0;
    float s[4] = {c[at], c[at + 1], c[at + 64], c[at + 65]};
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(a0), "=r"(a1) : "r"(unsigned(__cvta_generic_to_shared(sa[t % 16]))) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.b16 {%0}, [%1];" : "=r"(b0) : "l"(sb[t % 8]) : "memory");
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]) : "r"(a0), "r"(a1), "r"(b0));
    d[at] = s[0], d[at + 1] = s[1], d[at + 64] = s[2], d[at + 65] = s[3];
}

// A whole product: each block makes a 32×32 tile of D, and each of its four warps a quarter of that.
KERNEL matmul(int n, int k, const float *a, const float *b, const float *c, float *d) {
    __shared__ alignas(32) half sa[32][16], sb[16][32];
    const int top = blockIdx.y * 32, left = blockIdx.x * 32, row = threadIdx.x / 64 * 16, col = threadIdx.x / 32 % 2 * 16;
    fragment<accumulator, 16, 16, 16, float> sum;
    load_matrix_sync(sum, c + (top + row) * n + left + col, n, mem_row_major);
    for (int first = 0; first < k; first += 16) {
        for (int i = threadIdx.x; i < 512; i += 128) {
            sa[i / 16][i % 16] = a[(top + i / 16) * k + first + i % 16];
            sb[i / 32][i % 32] = b[(first + i / 32) * n + left + i % 32];
        }
        __syncthreads();
        fragment<matrix_a, 16, 16, 16, half, row_major> fa;
        fragment<matrix_b, 16, 16, 16, half, row_major> fb;
        load_matrix_sync(fa, &sa[row][0], 16);
        load_matrix_sync(fb, &sb[0][col], 32);
        mma_sync(sum, fa, fb, sum);
        __syncthreads();
    }
    store_matrix_sync(d + (top + row) * n + left + col, sum, n, mem_row_major);
}
