// The maths library for device code. Each function takes floats or doubles, and has a form for floats that ends in f.
#pragma once

namespace labkit {
// float if all are floats or halves, and otherwise double. It exists only for numbers and what converts to them.
template <class... T> using Real = decltype((std::conditional_t<__is_class(T), decltype(float(T())), std::conditional_t<__is_floating_point(T), T, double>>() + ... + 0.0f));
}  // namespace labkit

#define __LABKIT_REAL(name, ...) \
  template <class A, class T = labkit::Real<A>> __host__ __device__ auto name(A a) { T x = a; return __VA_ARGS__; } \
  template <class = void> __host__ __device__ auto name##f(float x) { return name(x); } \
  namespace std { using ::name, ::name##f; }
#define __LABKIT_REAL2(name, ...) \
  template <class A, class B, class T = labkit::Real<A, B>> __host__ __device__ T name(A a, B b) { \
    T x = a, y = b; \
    return __VA_ARGS__; \
  } \
  template <class = void> __host__ __device__ float name##f(float x, float y) { return name(x, y); } \
  namespace std { using ::name, ::name##f; }
#define __LABKIT_OWN(name) __LABKIT_REAL(name, __labkit<T>(#name, x))
#define __LABKIT_OWN2(name) __LABKIT_REAL2(name, __labkit<T>(#name, x, y))

__LABKIT_OWN(floor) __LABKIT_OWN(ceil) __LABKIT_OWN(trunc) __LABKIT_OWN(rint) __LABKIT_OWN(round)
__LABKIT_OWN(sqrt) __LABKIT_OWN(rsqrt) __LABKIT_OWN(cbrt) __LABKIT_OWN(exp) __LABKIT_OWN(exp2) __LABKIT_OWN(expm1)
__LABKIT_OWN(log) __LABKIT_OWN(log2) __LABKIT_OWN(log10) __LABKIT_OWN(log1p)
__LABKIT_OWN(sin) __LABKIT_OWN(cos) __LABKIT_OWN(tan) __LABKIT_OWN(asin) __LABKIT_OWN(acos) __LABKIT_OWN(atan)
__LABKIT_OWN(sinh) __LABKIT_OWN(cosh) __LABKIT_OWN(tanh) __LABKIT_OWN(asinh) __LABKIT_OWN(acosh) __LABKIT_OWN(atanh)
__LABKIT_OWN(erf) __LABKIT_OWN(erfc) __LABKIT_OWN(lgamma)
__LABKIT_OWN2(atan2) __LABKIT_OWN2(hypot) __LABKIT_OWN2(fmod) __LABKIT_OWN2(remainder) __LABKIT_OWN2(copysign)
__LABKIT_REAL2(pow, __labkit<T>("pow", x, y))
__LABKIT_REAL(fabs, abs(x)) __LABKIT_REAL2(fmin, min(x, y)) __LABKIT_REAL2(fmax, max(x, y))
__LABKIT_REAL(tgamma, __labkit<T>("gamma", x)) __LABKIT_REAL(nearbyint, rint(x))
__LABKIT_REAL(exp10, pow(T(10), x)) __LABKIT_REAL(rcbrt, 1 / cbrt(x)) __LABKIT_REAL2(rhypot, 1 / hypot(x, y))
__LABKIT_REAL(sinpi, labkit::select<T>(x == rint(x), 0 * x, sin(T(M_PI) * remainder(x, T(2)))))
__LABKIT_REAL(cospi, sinpi(T(0.5) - abs(remainder(x, T(2)))))
__LABKIT_REAL(normcdf, T(0.5) * erfc(T(-M_SQRT1_2) * x)) __LABKIT_REAL2(fdim, labkit::select<T>(x <= y, 0, x - y))
__LABKIT_REAL(lrint, (long)rint(x)) __LABKIT_REAL(llrint, (long long)rint(x))
__LABKIT_REAL(lround, (long)round(x)) __LABKIT_REAL(llround, (long long)round(x))
__LABKIT_REAL(isnan, x != x) __LABKIT_REAL(isinf, abs(x) == INFINITY) __LABKIT_REAL(isfinite, abs(x) < INFINITY)
__LABKIT_REAL(signbit, __labkit<std::conditional_t<sizeof(T) == 4, int, long>>("bits", x) < 0)

template <class A, class B, class C, class T = labkit::Real<A, B, C>> __host__ __device__ T fma(A a, B b, C c) {
  return __labkit<T>("fma", T(a), T(b), T(c));
}
template <class T> __host__ __device__ T ldexp(T x, int n) { return x * exp2(double(n / 2)) * exp2(double(n - n / 2)); }
template <class T> __host__ __device__ T scalbn(T x, int n) { return ldexp(x, n); }
template <class T> __host__ __device__ T frexp(T x, int *exponent) {
  bool is_tiny = abs(x) < DBL_MIN;
  int biased = __labkit<long>("bits", double(x) * labkit::select(is_tiny, 0x1p64, 1.0)) >> 52 & 0x7ff;
  *exponent = labkit::select(biased % 0x7ff == 0, 0, biased - 1022 - 64 * is_tiny);
  return ldexp(x, -*exponent);
}
template <class T> __host__ __device__ T modf(std::remove_cv_t<T> x, T *whole) {
  *whole = trunc(x);
  return copysign(labkit::select<T>(isinf(x), 0, x - trunc(x)), x);
}
template <class T> __host__ __device__ void sincos(std::remove_cv_t<T> x, T *s, T *c) { *s = sin(x), *c = cos(x); }
template <class T> __host__ __device__ void sincospi(std::remove_cv_t<T> x, T *s, T *c) { *s = sinpi(x), *c = cospi(x); }

// These are templates only so that clang need not read their bodies unless they are used.
#define __LABKIT_LAZY template <class = void> __host__ __device__
__LABKIT_LAZY float fmaf(float a, float b, float c) { return fma(a, b, c); }
__LABKIT_LAZY float ldexpf(float x, int n) { return ldexp(x, n); }
__LABKIT_LAZY float scalbnf(float x, int n) { return ldexp(x, n); }
__LABKIT_LAZY float frexpf(float x, int *exponent) { return frexp(x, exponent); }
__LABKIT_LAZY float modff(float x, float *whole) { return modf(x, whole); }
__LABKIT_LAZY void sincosf(float x, float *s, float *c) { sincos(x, s, c); }
__LABKIT_LAZY void sincospif(float x, float *s, float *c) { sincospi(x, s, c); }
__LABKIT_LAZY float fdividef(float x, float y) { return x / y; }
__LABKIT_LAZY float norm3df(float x, float y, float z) { return sqrt(double(x) * x + double(y) * y + double(z) * z); }
__LABKIT_LAZY float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
__LABKIT_LAZY float nanf(const char *) { return NAN; }
__LABKIT_LAZY double nan(const char *) { return NAN; }

namespace std {
using ::abs, ::fma, ::fmaf, ::ldexp, ::frexp, ::modf, ::memcpy, ::memset, ::printf;
template <class T> constexpr T min(const T &a, const T &b) { return b < a ? b : a; }
template <class T> constexpr T max(const T &a, const T &b) { return a < b ? b : a; }
template <class T> constexpr T clamp(const T &x, const T &low, const T &high) { return min(max(x, low), high); }
}  // namespace std

// The fast forms have the cost of the special-function unit, but not its error.
__LABKIT_LAZY float __expf(float x) { return __labkit<float>("fast_exp2", x * float(M_LOG2E)); }
__LABKIT_LAZY float __exp10f(float x) { return __labkit<float>("fast_exp2", x * float(M_LN10 * M_LOG2E)); }
__LABKIT_LAZY float __log2f(float x) { return __labkit<float>("fast_log2", x); }
__LABKIT_LAZY float __logf(float x) { return __log2f(x) * float(M_LN2); }
__LABKIT_LAZY float __log10f(float x) { return __log2f(x) * float(M_LN2 * M_LOG10E); }
__LABKIT_LAZY float __powf(float x, float y) { return __labkit<float>("fast_exp2", y * __log2f(x)); }
__LABKIT_LAZY float __fdividef(float x, float y) { return x * __labkit<float>("fast_rcp", y); }
__LABKIT_LAZY float __sinf(float x) { return __labkit<float>("fast_sin", x); }
__LABKIT_LAZY float __cosf(float x) { return __labkit<float>("fast_cos", x); }
__LABKIT_LAZY float __tanf(float x) { return __fdividef(__sinf(x), __cosf(x)); }
__LABKIT_LAZY void __sincosf(float x, float *s, float *c) { *s = __sinf(x), *c = __cosf(x); }
__LABKIT_LAZY float __frsqrt_rn(float x) { return rsqrt(x); }
__LABKIT_LAZY float __saturatef(float x) { return min(max(x, 0.0f), 1.0f); }

// Each of these rounds once. Written as a multiply-add, a sum or a product cannot be fused with its neighbours.
#define __LABKIT_ROUNDED(letter, T) \
  __LABKIT_LAZY T __##letter##add_rn(T a, T b) { return fma(a, T(1), b); } \
  __LABKIT_LAZY T __##letter##sub_rn(T a, T b) { return fma(b, T(-1), a); } \
  __LABKIT_LAZY T __##letter##mul_rn(T a, T b) { return fma(a, b, T(-0.0)); } \
  __LABKIT_LAZY T __##letter##div_rn(T a, T b) { return a / b; } \
  __LABKIT_LAZY T __##letter##rcp_rn(T x) { return 1 / x; } \
  __LABKIT_LAZY T __##letter##sqrt_rn(T x) { return sqrt(x); }
__LABKIT_ROUNDED(f, float) __LABKIT_ROUNDED(d, double)
__LABKIT_LAZY float __fmaf_rn(float a, float b, float c) { return fma(a, b, c); }
__LABKIT_LAZY double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

#define __LABKIT_WHOLE(from, name, T) \
  __LABKIT_LAZY T __##from##2##name##_rn(from x) { return rint(x); } \
  __LABKIT_LAZY T __##from##2##name##_rz(from x) { return x; } \
  __LABKIT_LAZY T __##from##2##name##_ru(from x) { return ceil(x); } \
  __LABKIT_LAZY T __##from##2##name##_rd(from x) { return floor(x); } \
  __LABKIT_LAZY from __##name##2##from##_rn(T x) { return x; }
#define __LABKIT_WHOLES(from) \
  __LABKIT_WHOLE(from, int, int) __LABKIT_WHOLE(from, uint, unsigned) \
  __LABKIT_WHOLE(from, ll, long long) __LABKIT_WHOLE(from, ull, unsigned long long)
__LABKIT_WHOLES(float) __LABKIT_WHOLES(double)
__LABKIT_LAZY float __double2float_rn(double x) { return x; }

#define __LABKIT_SAME_BITS(real, name, T) \
  __LABKIT_LAZY T __##real##_as_##name(real x) { return __labkit<T>("bits", x); } \
  __LABKIT_LAZY real __##name##_as_##real(T x) { return __labkit<real>("bits", x); }
__LABKIT_SAME_BITS(float, int, int) __LABKIT_SAME_BITS(float, uint, unsigned) __LABKIT_SAME_BITS(double, longlong, long long)
__LABKIT_LAZY int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__LABKIT_LAZY int __double2loint(double x) { return __double_as_longlong(x); }
__LABKIT_LAZY double __hiloint2double(int high, int low) { return __longlong_as_double((long)high << 32 | (unsigned)low); }
