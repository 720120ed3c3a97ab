typedef struct { int first, count; } Node;

__kernel void expand(__global const Node *nodes, __global const int *edges, __global int *depth,
                     __global const int *frontier, __global int *next, volatile __global int *found, int level) {
  Node node = nodes[frontier[get_global_id(0)]];
  for (__global const int *edge = edges + node.first, *end = edge + node.count; edge < end; ++edge)
    if (atomic_cmpxchg(&depth[*edge], -1, level) == -1) next[atomic_inc(found)] = *edge;
}
