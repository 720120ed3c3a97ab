__kernel void matmul(__global float *c, __global const float *a, __global const float *b, int k,
                     __local float *left, __local float *right) {
  const int side = get_local_size(0), x = get_local_id(0), y = get_local_id(1), n = get_global_size(0);
  const int column = get_global_id(0), row = get_global_id(1);
  float total = 0.0f;
  for (int start = 0; start < k; start += side) {
    left[mad24(y, side, x)] = a[row * k + start + x];
    right[mad24(y, side, x)] = b[(start + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int t = 0; t < side; ++t) total = fma(left[y * side + t], right[t * side + x], total);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + column] = total;
}
