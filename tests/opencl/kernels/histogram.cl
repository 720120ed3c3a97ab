#pragma OPENCL EXTENSION cl_khr_local_int32_base_atomics : enable

__kernel void histogram(__global const uchar4 *pixels, __global uint *bins, __global int *extremes) {
  __local uint own[64];
  __local int largest;
  own[get_local_id(0)] = 0;
  if (get_local_id(0) == 0) largest = INT_MIN;
  barrier(CLK_LOCAL_MEM_FENCE);
  int4 value = convert_int4(pixels[get_global_id(0)]);
  int grey = (value.x + 2 * value.y + value.z) >> 2;
  atom_inc(own + grey / 4);
  atomic_max(&largest, grey);
  atomic_min(extremes, grey);
  atomic_xor(extremes + 2, grey);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  atomic_add(&bins[get_local_id(0)], own[get_local_id(0)]);
  if (get_local_id(0) == 0) atomic_max(&extremes[1], largest);
}
