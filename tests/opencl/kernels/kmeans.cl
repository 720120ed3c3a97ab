__kernel void assign(__global const float *points, __constant float *centres, __global int *member, int k, int dims) {
  int i = get_global_id(0), best = -1;
  float point[8], least = FLT_MAX;
  for (int d = 0; d < dims; d++) point[d] = points[i * dims + d];
  for (int c = 0; c < k; c++) {
    float distance = 0;
    for (int d = 0; d < dims; d++) distance += pown(point[d] - centres[c * dims + d], 2);
    if (distance < least) least = distance, best = c;
  }
  member[i] = best;
}

__kernel void update(__global const float *points, __global float *centres, __global const int *member, int n) {
  int d = get_global_id(0), c = get_global_id(1), dims = get_global_size(0), count = 0;
  double total = 0;
  for (int i = 0; i < n; i++) if (member[i] == c) total += points[i * dims + d], count++;
  if (count) centres[c * dims + d] = total / count;
}
