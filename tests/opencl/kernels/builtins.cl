#define PUT(x) *out++ = (x)
#define PUT4(v) do { vstore4(v, 0, out); out += 4; } while (0)
#define BACKWARDS(v) (v).wzyx

__kernel void integers(__global long *out, __global const int *in) {
  out += 100 * get_global_id(0);
  int4 v = vload4(get_global_id(0), in);
  int a = v.x, b = v.y, c = v.z;
  uint u = v.w;
  PUT(abs(a)); PUT(abs_diff(a, b)); PUT(add_sat(a, b)); PUT(sub_sat(u, (uint)a)); PUT(hadd(a, b)); PUT(rhadd(u, (uint)c));
  PUT(mul_hi(a, b)); PUT(mul_hi(u, (uint)b)); PUT(mad_hi(a, b, c)); PUT(mul24(a >> 20, b >> 20)); PUT(rotate(a, b));
  PUT(rotate((uchar)a, (uchar)b)); PUT(clz(u >> (a & 31))); PUT(clz((ushort)a)); PUT(popcount((long)a));
  PUT(bitselect(a, b, c)); PUT(select(a, b, c & 1)); PUT(min(u, (uint)a)); PUT(clamp(a, -1000000000, 5)); PUT(a << b);
  PUT(u >> c); PUT(a / (b | 1)); PUT(a % 1000); PUT((ulong)a / (u | 1)); PUT(any(v)); PUT(all(v.xy));
  PUT(convert_char_sat(a >> 23)); PUT(convert_ushort_sat(b >> 14)); PUT(convert_int_sat(u)); PUT(as_uint(a));
  PUT(convert_int_sat(a * 2.5f)); PUT(convert_int_rtn((a >> 20) / 8.0f)); PUT(convert_long_rtp((b >> 20) / 8.0f));
  PUT(as_int((a >> 12) * 0.5f)); PUT(as_long(v.lo)); PUT(as_uchar4(a).z);
  PUT4(convert_long4(v < BACKWARDS(v))); PUT4(convert_long4(!(v & 1))); PUT4(convert_long4(v >> 3 | 1));
  PUT4(convert_long4(select(v, ~v, v.yzwx))); PUT4(convert_long4(v.x > 0 && (v & 2))); PUT4(convert_long4(max(v, 7)));
  int8 wide = (int8)(v.odd, 1, v.s012, v.hi);
  wide.even++; wide.s71 = v.zz; wide.lo.y ^= 5;
  PUT4(convert_long4(wide.lo)); PUT4(convert_long4(wide.hi));
  union { int4 whole; short part[8]; } both = {v};
  PUT(both.part[a & 7]);
}

__kernel void floats(__global float *out, __global const float4 *in, __global half *halves) {
  out += 100 * get_global_id(0);
  float4 v = in[get_global_id(0)];
  float x = v.x, y = v.y, z = fabs(v.z) + 0.1f, unit = x / (1 + fabs(x)), second;
  PUT(sqrt(z)); PUT(rsqrt(z)); PUT(cbrt(x)); PUT(exp(x)); PUT(exp2(x)); PUT(exp10(unit)); PUT(expm1(x)); PUT(log(z));
  PUT(log2(z)); PUT(log10(z)); PUT(log1p(z)); PUT(pow(z, y)); PUT(powr(z, x)); PUT(pown(x, 3)); PUT(sin(x)); PUT(cos(x));
  PUT(tan(unit)); PUT(asin(unit)); PUT(acos(unit)); PUT(atan(x)); PUT(atan2(x, y)); PUT(sinh(x)); PUT(cosh(x));
  PUT(tanh(x)); PUT(asinh(x)); PUT(acosh(1 + z)); PUT(atanh(unit)); PUT(sinpi(x)); PUT(cospi(x)); PUT(erf(x));
  PUT(erfc(x)); PUT(tgamma(z)); PUT(lgamma(z)); PUT(hypot(x, y)); PUT(fmod(x, z)); PUT(remainder(x, z));
  PUT(floor(x)); PUT(ceil(x)); PUT(trunc(x)); PUT(rint(x)); PUT(round(floor(x) + 0.5f)); PUT(copysign(z, y));
  PUT(fmin(x, y)); PUT(fmax(x, NAN)); PUT(fdim(x, y)); PUT(mad(x, y, z)); PUT(ldexp(x, 3)); PUT(native_divide(x, z));
  PUT(native_recip(z)); PUT(degrees(x)); PUT(radians(x)); PUT(sign(x)); PUT(step(x, y)); PUT(smoothstep(-1.f, 2.f, x));
  PUT(mix(x, y, 0.25f)); PUT(clamp(x, -0.5f, 0.5f)); PUT(isnan(sqrt(x))); PUT(isinf(x / 0)); PUT(isfinite(x));
  PUT(signbit(x)); PUT(isless(x, y)); PUT(sincos(x, &second)); PUT(second); PUT(fract(x, &second)); PUT(second);
  PUT(modf(x, &second)); PUT(second); PUT(distance(v.xy, v.zw)); PUT(dot(v, v)); PUT(as_float(as_uint(x) ^ 1u << 31));
  PUT4(normalize(v)); PUT4(cross(v, v.yzxw)); PUT4(fmax(v, 0.0f)); PUT4(convert_float4(isgreater(v, (float4)(0))));
  vstore_half(x, get_global_id(0), halves);
  PUT(vload_half(get_global_id(0), halves));
}
