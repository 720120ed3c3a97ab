inline void order(uint *a, uint *b, bool rising) {
  if ((*a > *b) == rising) { uint t = *a; *a = *b; *b = t; }
}

kernel void pass(global uint *keys, uint size, uint distance) {
  uint i = get_global_id(0), left = i % distance + i / distance * 2 * distance;
  uint a = keys[left], b = keys[left + distance];
  order(&a, &b, !(left & size));
  keys[left] = a, keys[left + distance] = b;
}
