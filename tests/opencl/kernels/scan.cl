// An inclusive prefix sum within each group, between two buffers that swap.
__kernel void scan(__global int *data, __local int *both) {
  int me = get_local_id(0), n = get_local_size(0);
  __local int *from = both, *to = both + n;
  from[me] = data[get_global_id(0)];
  for (int distance = 1; distance < n; distance *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    to[me] = from[me] + (me >= distance ? (from + me)[-distance] : 0);
    __local int *spare = from;
    from = to, to = spare;
  }
  data[get_global_id(0)] = from[me];
}
