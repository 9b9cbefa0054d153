// The kernels of a solve, for vectors in single precision. See kernels.cu.
using Real = float;

#include "vector.cuh"
#include "spmv.cuh"

KERNEL to_single(unsigned n, float *z, const double *x) { EACH(i, n) z[i] = float(x[i]); }
KERNEL to_double(unsigned n, double *z, const float *x) { EACH(i, n) z[i] = x[i]; }
