// Qualifiers and vector types, for the device and for the host.
#pragma once

#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)

#define __LABKIT_VECTORS(name, T) \
  struct name##1 { T x; }; \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; } \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; } \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__LABKIT_VECTORS(char, signed char) __LABKIT_VECTORS(uchar, unsigned char)
__LABKIT_VECTORS(short, short) __LABKIT_VECTORS(ushort, unsigned short)
__LABKIT_VECTORS(int, int) __LABKIT_VECTORS(uint, unsigned)
__LABKIT_VECTORS(long, long) __LABKIT_VECTORS(ulong, unsigned long)
__LABKIT_VECTORS(longlong, long long) __LABKIT_VECTORS(ulonglong, unsigned long long)
__LABKIT_VECTORS(float, float) __LABKIT_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
