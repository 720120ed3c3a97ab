// The normal distribution, by Abramowitz and Stegun's formula 26.2.17.
float4 phi(float4 d) {
  float4 k = 1.0f / (1.0f + 0.2316419f * fabs(d));
  float4 series = k * (0.319381530f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  float4 tail = rsqrt(2 * M_PI_F) * exp(-d * d / 2) * series;
  return d < 0.0f ? tail : 1.0f - tail;
}

void price(float4 *call, float4 *put, float4 spot, float4 strike, float4 years, float rate, float sigma) {
  float4 spread = sigma * sqrt(years), discounted = strike * exp(-rate * years);
  float4 d1 = (log(spot / strike) + (rate + sigma * sigma * 0.5f) * years) / spread, d2 = d1 - spread;
  *call = spot * phi(d1) - discounted * phi(d2);
  *put = discounted * phi(-d2) - spot * phi(-d1);
}

__kernel void options(__global float4 *calls, __global float4 *puts, __global const float4 *inputs, float2 market) {
  int i = get_global_id(0), n = get_global_size(0);
  float4 call, put;
  price(&call, &put, inputs[i], inputs[n + i], inputs[2 * n + i] / 20, market.x, market.s1);
  calls[i] = call;
  puts[i] = put;
}
