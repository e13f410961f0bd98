#include <thrust/execution_policy.h>
#include <thrust/transform.h>

struct formula {
  __device__ float operator()(float a, float b) const { return tanhf(a) * b + 1; }
};

void compute(float* out, const float* a, const float* b, long size) {
  thrust::transform(thrust::device, a, a + size, b, out, formula{});
}
