__kernel void relax(__global uint *distance, __global ushort *via, uint k) {
  size_t x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);
  uint detour = add_sat(distance[y * n + k], distance[k * n + x]);
  if (detour < distance[y * n + x]) {
    distance[y * n + x] = detour;
    via[y * n + x] = k;
  }
}
