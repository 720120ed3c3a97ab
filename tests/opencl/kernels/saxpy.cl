__kernel void saxpy(__global float *restrict y, __global const float *restrict x, const float a, const uint n) {
  size_t i = get_global_id(0);
  if (i >= n) return;
  y[i] += a * x[i];
}
