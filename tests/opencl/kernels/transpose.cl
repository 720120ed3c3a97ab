__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void transpose(__global REAL *out, __global const REAL *in, int width, int height) {
  __local REAL tile[TILE][TILE + 1];
  int x = get_local_id(0), y = get_local_id(1);
  int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
  if (left + x < width && top + y < height) tile[y][x] = in[(top + y) * width + left + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (top + x < height && left + y < width) out[(left + y) * height + top + x] = tile[x][y];
}
