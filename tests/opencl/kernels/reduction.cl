// Each group leaves the sum of its share in partial[].
__kernel void reduce(__global const int *data, __global long *partial, __local long *sums, int n) {
  const uint me = get_local_id(0);
  long total = 0;
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) total += data[i];
  sums[me] = total;
  for (uint half_of = get_local_size(0) / 2; half_of; half_of >>= 1) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < half_of) sums[me] += sums[me + half_of];
  }
  if (!me) partial[get_group_id(0)] = *sums;
}
