uint next(ulong *state) {
  *state = *state * 6364136223846793005UL + 1442695040888963407UL;
  return rotate((uint)(((*state >> 18) ^ *state) >> 27), -(uint)(*state >> 59));
}

__kernel void darts(__global uint *hits, ulong seed) {
  size_t cell = 0;
  for (uint axis = get_work_dim(); axis--;)
    cell = cell * get_global_size(axis) + get_global_id(axis) - get_global_offset(axis);
  ulong state = seed + get_global_id(0) * 977 + get_global_id(1) * 131 + get_global_id(2) + get_num_groups(2);
  uint count = 0;
  do {
    ulong x = next(&state) >> 16, y = next(&state) >> 16;
    count += x * x + y * y < 1UL << 32;
  } while (state >> 60);
  hits[cell] = count;
}
