typedef struct { float4 place; float3 speed; char charge; } Body;
typedef struct { float step, softening; int count; } Settings;

__kernel void move(__global Body *after, __global const Body *before, Settings settings, __global float *energy) {
  Body me = before[get_global_id(0)];
  float3 pull = 0;
  for (int j = 0; j < settings.count; j++) {
    float3 gap = before[j].place.xyz - me.place.xyz;
    float inverse = rsqrt(dot(gap, gap) + settings.softening);
    pull += gap * (before[j].place.w * inverse * inverse * inverse);
  }
  me.speed += (pull + (float)me.charge * cross(me.speed, (float3)(0, 0, 1))) * settings.step;
  me.place.xyz += me.speed * settings.step;
  after[get_global_id(0)] = me;
  if (energy) energy[get_global_id(0)] = length(me.speed);
}
