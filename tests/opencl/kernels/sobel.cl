__constant int WEIGHTS[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
__constant float GAIN = 0.75f;

__kernel void sobel(__global uchar *out, __global const uchar *in, int2 size) {
  int2 at = (int2)(get_global_id(0), get_global_id(1)), slope = 0;
  for (int y = -1; y <= 1; y++)
    for (int x = -1; x <= 1; x++) {
      int2 near = clamp(at + (int2)(x, y), (int2)(0), size - 1);
      slope += (int)in[near.y * size.x + near.x] * (int2)(WEIGHTS[y + 1][x + 1], WEIGHTS[x + 1][y + 1]);
    }
  out[at.y * size.x + at.x] = convert_uchar_sat_rte(GAIN * (abs(slope.x) + abs(slope.y)));
}
