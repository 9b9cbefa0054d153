// Kernels on vectors of Real. An output may be one of the inputs, so nothing is restrict.
#pragma once
#include "reduce.cuh"

// Coef is ops.Coef, for real vectors.
struct Coef {
    double k, imaginary;
    const double *num, *den;

    INLINE double value() const {
        const double v = num ? *num : 1;
        if (!den) return k * v;
        return *den == 0 ? 0 : k * (v / *den);
    }
};

KERNEL fill(unsigned n, Real *x, double v) { EACH(i, n) x[i] = v; }

KERNEL fill_random(unsigned n, Real *x, const double *d, unsigned long long first) {
    EACH(i, n) x[i] = (2 * hash_random(first + i) - 1) * (d ? sqrt(fabs(d[i])) : 1);
}

KERNEL gather(unsigned n, double *z, const Real *x, const int *index) { EACH(i, n) z[i] = index[i] < 0 ? 0 : x[index[i]]; }

KERNEL axpby(unsigned n, Real *z, const Real *x, const Real *y, Coef ca, Coef cb) {
    const double a = ca.value();
    if (!y) {
        EACH(i, n) z[i] = a * x[i];
        return;
    }
    const double b = cb.value();
    EACH(i, n) z[i] = a * x[i] + b * y[i];
}

KERNEL pointwise_mul(unsigned n, Real *z, const double *d, const Real *x, double k) {
    EACH(i, n) z[i] = k * (d[i] * x[i]);
}

KERNEL dot(unsigned n, const Real *x, const Real *y, Totals totals) {
    double s = 0;
    EACH(i, n) s += double(x[i]) * y[i];
    totals.finish<Sum>(s);
}

KERNEL axpy_dot(unsigned n, Real *z, const Real *x, const Real *y, Coef ca, Totals totals) {
    const double a = ca.value();
    double s = 0;
    EACH(i, n) {
        const Real v = z[i] + a * x[i];
        s += double(v) * (y == z ? v : y[i]);
        z[i] = v;
    }
    totals.finish<Sum>(s);
}

KERNEL asum(unsigned n, const Real *x, Totals totals) {
    double s = 0;
    EACH(i, n) s += fabs(x[i]);
    totals.finish<Sum>(s);
}

KERNEL amax(unsigned n, const Real *x, Totals totals) {
    double m = 0;
    EACH(i, n) m = fmax(m, magnitude(x[i]));
    totals.finish<Max>(m);
}

KERNEL clamp(unsigned n, double *s, double least, double most) { EACH(i, n) s[i] = copysign(fmin(fmax(fabs(s[i]), least), most), s[i]); }
