// The kernels in which a complex vector differs from the real vector of its parts. See kernels.cu.
#include "reduce.cuh"

struct Complex {
    double re, im;

    INLINE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
    INLINE Complex operator*(Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
    INLINE Complex over(double k) const { return {re / k, im / k}; }
    INLINE Complex conj() const { return {re, -im}; }
};

// Coef is ops.Coef.
struct Coef {
    Complex k;
    const Complex *num, *den;

    INLINE Complex value() const {
        const Complex v = num ? *num : Complex{1, 0};
        if (!den) return k * v;
        const double size = fmax(fabs(den->re), fabs(den->im)); // dividing by it first keeps the squares in range
        if (den->re == 0 && den->im == 0) return {0, 0};
        const Complex d = den->over(size);
        return k * (v.over(size) * d.conj()).over(d.re * d.re + d.im * d.im);
    }
};

template <class Real> INLINE Complex element(const Real *x, unsigned i) { return {x[2 * i], x[2 * i + 1]}; }
template <class Real> INLINE double modulus(const Real *x, unsigned i) { return hypot(double(x[2 * i]), double(x[2 * i + 1])); }

#define COMPLEX_KERNELS(name, Real)                                                                     \
    KERNEL axpby_##name(unsigned n, Real *z, const Real *x, const Real *y, Coef ca, Coef cb) {          \
        const Complex a = ca.value(), b = cb.value();                                                   \
        EACH(i, n) {                                                                                    \
            const Complex v = y ? a * element(x, i) + b * element(y, i) : a * element(x, i);            \
            z[2 * i] = Real(v.re), z[2 * i + 1] = Real(v.im);                                           \
        }                                                                                               \
    }                                                                                                   \
    KERNEL dot_##name(unsigned n, const Real *x, const Real *y, Totals totals) {                        \
        Complex s{0, 0};                                                                                \
        EACH(i, n) s = s + element(x, i).conj() * element(y, i);                                        \
        totals.finish<Sum>(s.re, 0);                                                                    \
        totals.finish<Sum>(s.im, 1);                                                                    \
    }                                                                                                   \
    KERNEL asum_##name(unsigned n, const Real *x, Totals totals) {                                      \
        double s = 0;                                                                                   \
        EACH(i, n) s += modulus(x, i);                                                                  \
        totals.finish<Sum>(s);                                                                          \
    }                                                                                                   \
    KERNEL amax_##name(unsigned n, const Real *x, Totals totals) {                                      \
        double m = 0;                                                                                   \
        EACH(i, n) m = fmax(m, magnitude(modulus(x, i)));                                               \
        totals.finish<Max>(m);                                                                          \
    }

COMPLEX_KERNELS(c128, double)
COMPLEX_KERNELS(c64, float)
