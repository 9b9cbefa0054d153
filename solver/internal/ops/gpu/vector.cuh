// Kernels on vectors. An output may be one of the inputs, so nothing is restrict.
#pragma once
#include "reduce.cuh"

// Coef is ops.Coef.
struct Coef {
    double k;
    const double *num, *den;

    INLINE double value() const {
        const double v = num ? *num : 1;
        if (!den) return k * v;
        return *den == 0 ? 0 : k * (v / *den);
    }
};

KERNEL fill(unsigned n, double *x, double v) { EACH(i, n) x[i] = v; }

KERNEL fill_random(unsigned n, double *x, const double *d, unsigned long long first) {
    EACH(i, n) x[i] = (2 * hash_random(first + i) - 1) * (d ? sqrt(fabs(d[i])) : 1);
}

KERNEL gather(unsigned n, double *z, const double *x, const unsigned *index) { EACH(i, n) z[i] = x[index[i]]; }

KERNEL axpby(unsigned n, double *z, const double *x, const double *y, Coef ca, Coef cb) {
    const double a = ca.value();
    if (!y) {
        EACH(i, n) z[i] = a * x[i];
        return;
    }
    const double b = cb.value();
    EACH(i, n) z[i] = a * x[i] + b * y[i];
}

KERNEL pointwise_mul(unsigned n, double *z, const double *d, const double *x, double k) {
    EACH(i, n) z[i] = k * (d[i] * x[i]);
}

KERNEL dot(unsigned n, const double *x, const double *y, Totals totals) {
    double s = 0;
    EACH(i, n) s += x[i] * y[i];
    totals.finish<Sum>(s);
}

KERNEL axpy_dot(unsigned n, double *z, const double *x, const double *y, Coef ca, Totals totals) {
    const double a = ca.value();
    double s = 0;
    EACH(i, n) {
        const double v = z[i] + a * x[i];
        s += v * (y == z ? v : y[i]);
        z[i] = v;
    }
    totals.finish<Sum>(s);
}

KERNEL asum(unsigned n, const double *x, Totals totals) {
    double s = 0;
    EACH(i, n) s += fabs(x[i]);
    totals.finish<Sum>(s);
}

KERNEL amax(unsigned n, const double *x, Totals totals) {
    double m = 0;
    EACH(i, n) m = fmax(m, is_finite(x[i]) ? fabs(x[i]) : INFINITY);
    totals.finish<Max>(m);
}
