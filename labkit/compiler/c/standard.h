// The parts of the C and C++ libraries that device code can use. They need no #include.
#pragma once

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned uint32_t, uint;
typedef long int64_t, intptr_t, ptrdiff_t, ssize_t;
typedef unsigned long uint64_t, uintptr_t, size_t, ulong;

#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)
#define __builtin_expect(value, likely) (value)

#define CHAR_BIT 8
#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define UINT16_MAX 65535
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295U
#define INT64_MAX 9223372036854775807L
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615UL
#define CHAR_MAX INT8_MAX
#define CHAR_MIN INT8_MIN
#define UCHAR_MAX UINT8_MAX
#define SHRT_MAX INT16_MAX
#define SHRT_MIN INT16_MIN
#define USHRT_MAX UINT16_MAX
#define INT_MAX INT32_MAX
#define INT_MIN INT32_MIN
#define UINT_MAX UINT32_MAX
#define LONG_MAX INT64_MAX
#define LONG_MIN INT64_MIN
#define ULONG_MAX UINT64_MAX
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ULL
#define SIZE_MAX UINT64_MAX
#define RAND_MAX INT32_MAX
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define INFINITY (1.0f / 0.0f)
#define HUGE_VALF INFINITY
#define HUGE_VAL (1.0 / 0.0)
#define NAN (0.0f / 0.0f)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.31830988618379067154
#define M_2_PI (2 * M_1_PI)
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 (M_SQRT2 / 2)

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::ptrdiff_t, ::size_t;
typedef decltype(nullptr) nullptr_t;

template <class T, T V> struct integral_constant {
  static constexpr T value = V;
  constexpr operator T() const { return V; }
};
template <bool V> using bool_constant = integral_constant<bool, V>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
template <class A, class B> using is_same = bool_constant<__is_same(A, B)>;
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
#define __LABKIT_TEST(name) \
  template <class T> using name = bool_constant<__##name(T)>; \
  template <class T> constexpr bool name##_v = __##name(T);
__LABKIT_TEST(is_integral) __LABKIT_TEST(is_floating_point) __LABKIT_TEST(is_arithmetic) __LABKIT_TEST(is_signed)
__LABKIT_TEST(is_unsigned) __LABKIT_TEST(is_pointer) __LABKIT_TEST(is_const) __LABKIT_TEST(is_trivially_copyable)
#define __LABKIT_CHANGE(name, builtin) \
  template <class T> struct name { typedef builtin(T) type; }; \
  template <class T> using name##_t = builtin(T);
__LABKIT_CHANGE(remove_cv, __remove_cv) __LABKIT_CHANGE(remove_const, __remove_const) __LABKIT_CHANGE(decay, __decay)
__LABKIT_CHANGE(remove_reference, __remove_reference_t) __LABKIT_CHANGE(remove_pointer, __remove_pointer)
__LABKIT_CHANGE(make_signed, __make_signed) __LABKIT_CHANGE(make_unsigned, __make_unsigned)
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <bool, class A, class B> struct conditional { typedef A type; };
template <class A, class B> struct conditional<false, A, B> { typedef B type; };
template <bool C, class A, class B> using conditional_t = typename conditional<C, A, B>::type;

template <class T> constexpr remove_reference_t<T> &&move(T &&x) { return static_cast<remove_reference_t<T> &&>(x); }
template <class T> constexpr T &&forward(remove_reference_t<T> &x) { return static_cast<T &&>(x); }
template <class T, class... None> constexpr void swap(T &a, T &b, None...) {  // A swap of the user's own wins.
  T kept = a;
  a = b, b = kept;
}

template <class T> struct numeric_limits {
  static constexpr bool is_signed = T(-1) < T(0), is_integer = __is_integral(T), has_infinity = !is_integer;
  static constexpr T of_float(double h, double f, double d) { return T(sizeof(T) == 2 ? h : sizeof(T) == 4 ? f : d); }
  static constexpr T max() {
    if constexpr (is_integer) return T(~0UL >> (64 - 8 * sizeof(T) + is_signed));
    else return of_float(65504, FLT_MAX, DBL_MAX);
  }
  static constexpr T lowest() { return is_integer ? T(is_signed ? -max() - 1 : 0) : T(-max()); }
  static constexpr T min() { return is_integer ? lowest() : of_float(0x1p-14, FLT_MIN, DBL_MIN); }
  static constexpr T epsilon() { return of_float(0x1p-10, FLT_EPSILON, DBL_EPSILON); }
  static constexpr T infinity() { return is_integer ? T(0) : T(__builtin_inf()); }
  static constexpr T quiet_NaN() { return is_integer ? T(0) : T(__builtin_nan("")); }
};
}  // namespace std
