// What half and bfloat16 have in common. It is included once for each, with its name and that of its pair.

#define __LABKIT_GLUE(a, b, c) a##b##c
#define __LABKIT_AROUND(a, b, c) __LABKIT_GLUE(a, b, c)
#define __NAMED(before, after) __LABKIT_AROUND(before, __LABKIT_NAME, after)
#define __ONE __NAMED(__, )
#define __TWO __LABKIT_PAIR
#define __BOTH template <class = void> __host__ __device__
#define __DEVICE template <class = void> __device__

struct alignas(4) __TWO {
  __ONE x, y;
  __TWO() = default;
  __host__ __device__ __TWO(__ONE x, __ONE y) : x(x), y(y) {}
};

#ifdef __LABKIT_IS_STRUCT
#define __OPERATOR(sign) \
  __BOTH __ONE operator sign(__ONE a, __ONE b) { return float(a) sign float(b); } \
  __BOTH __ONE &operator sign##=(__ONE &a, __ONE b) { return a = a sign b, a; }
__OPERATOR(+) __OPERATOR(-) __OPERATOR(*) __OPERATOR(/)
__BOTH __ONE operator-(__ONE a) { return -float(a); }
#undef __OPERATOR
#endif

__BOTH float __NAMED(__, 2float)(__ONE x) { return x; }
__BOTH __ONE __NAMED(__float2, )(float x) { return x; }
__BOTH __ONE __NAMED(__float2, _rn)(float x) { return x; }
__BOTH __ONE __NAMED(__double2, )(double x) { return x; }
__BOTH __ONE __NAMED(__int2, _rn)(int x) { return x; }
__BOTH __ONE __NAMED(__uint2, _rn)(unsigned x) { return x; }
__BOTH __ONE __NAMED(__short2, _rn)(short x) { return x; }
__BOTH int __NAMED(__, 2int_rz)(__ONE x) { return float(x); }
__BOTH int __NAMED(__, 2int_rn)(__ONE x) { return rintf(x); }
__BOTH int __NAMED(__, 2int_rd)(__ONE x) { return floorf(x); }
__BOTH int __NAMED(__, 2int_ru)(__ONE x) { return ceilf(x); }
__BOTH short __NAMED(__, _as_short)(__ONE x) { return __NAMED(__, _as_ushort)(x); }
__BOTH __ONE __NAMED(__short_as_, )(short bits) { return __NAMED(__ushort_as_, )(bits); }

__BOTH __TWO __NAMED(make_, 2)(__ONE x, __ONE y) { return {x, y}; }
__BOTH __TWO __NAMED(__halves2, 2)(__ONE x, __ONE y) { return {x, y}; }
__BOTH __TWO __LABKIT_AROUND(__NAMED(__, 2), __LABKIT_NAME, 2)(__ONE x) { return {x, x}; }
__BOTH __TWO __NAMED(__floats2, 2_rn)(float x, float y) { return __TWO(x, y); }
__BOTH __TWO __NAMED(__float2, 2_rn)(float x) { return __TWO(x, x); }
__BOTH __TWO __NAMED(__float22, 2_rn)(float2 v) { return __TWO(v.x, v.y); }
__BOTH float2 __NAMED(__, 22float2)(__TWO v) { return {v.x, v.y}; }
__BOTH float __low2float(__TWO v) { return v.x; }
__BOTH float __high2float(__TWO v) { return v.y; }
__BOTH __ONE __NAMED(__low2, )(__TWO v) { return v.x; }
__BOTH __ONE __NAMED(__high2, )(__TWO v) { return v.y; }
__BOTH __TWO __NAMED(__low2, 2)(__TWO v) { return {v.x, v.x}; }
__BOTH __TWO __NAMED(__high2, 2)(__TWO v) { return {v.y, v.y}; }
__BOTH __TWO __NAMED(__lows2, 2)(__TWO a, __TWO b) { return {a.x, b.x}; }
__BOTH __TWO __NAMED(__highs2, 2)(__TWO a, __TWO b) { return {a.y, b.y}; }
__BOTH __TWO __lowhigh2highlow(__TWO v) { return {v.y, v.x}; }

#define __BINARY(name, result) \
  __BOTH __ONE name(__ONE a, __ONE b) { return result; } \
  __BOTH __TWO name##2(__TWO a, __TWO b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define __ARITHMETIC(name, sign) \
  __BINARY(name, a sign b) \
  __BOTH __TWO operator sign(__TWO a, __TWO b) { return name##2(a, b); } \
  __BOTH __TWO &operator sign##=(__TWO &a, __TWO b) { return a = name##2(a, b), a; }
#define __COMPARISON(name, sign) \
  __BOTH bool __h##name(__ONE a, __ONE b) { return a sign b; } \
  __BOTH __TWO __h##name##2(__TWO a, __TWO b) { return __TWO(a.x sign b.x, a.y sign b.y); } \
  __BOTH bool __hb##name##2(__TWO a, __TWO b) { return a.x sign b.x && a.y sign b.y; }
#define __UNARY(one, two, function) \
  __BOTH __ONE one(__ONE x) { return function(float(x)); } \
  __BOTH __TWO two(__TWO v) { return {one(v.x), one(v.y)}; }
#define __MATHS(name) __UNARY(h##name, h2##name, name##f)
__ARITHMETIC(__hadd, +) __ARITHMETIC(__hsub, -) __ARITHMETIC(__hmul, *) __ARITHMETIC(__hdiv, /)
__BINARY(__hmax, fmaxf(a, b)) __BINARY(__hmin, fminf(a, b))
__COMPARISON(eq, ==) __COMPARISON(lt, <) __COMPARISON(le, <=) __COMPARISON(gt, >) __COMPARISON(ge, >=)
__UNARY(__hneg, __hneg2, -) __UNARY(__habs, __habs2, fabsf) __UNARY(hrcp, h2rcp, 1 /)
__MATHS(sqrt) __MATHS(rsqrt) __MATHS(exp) __MATHS(exp2) __MATHS(log) __MATHS(log2) __MATHS(log10) __MATHS(sin) __MATHS(cos)
__MATHS(tanh) __MATHS(floor) __MATHS(ceil) __MATHS(trunc) __MATHS(rint)
__BOTH bool __hne(__ONE a, __ONE b) { return a < b || a > b; }
__BOTH bool __hisnan(__ONE x) { return x != x; }
__BOTH int __hisinf(__ONE x) { return (float(x) == INFINITY) - (float(x) == -INFINITY); }
__BOTH __TWO __h2div(__TWO a, __TWO b) { return a / b; }
__BOTH __TWO operator-(__TWO v) { return __hneg2(v); }
__DEVICE __TWO __hfma2(__TWO a, __TWO b, __TWO c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
__DEVICE __TWO atomicAdd(__TWO *p, __TWO v) { return {atomicAdd(&p->x, v.x), atomicAdd(&p->y, v.y)}; }

#undef __LABKIT_NAME
#undef __LABKIT_PAIR
#undef __LABKIT_IS_STRUCT
