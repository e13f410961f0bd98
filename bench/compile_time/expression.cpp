// One expression. `run` compiles it through each header, for the cpu and, by nvcc, for the gpu.
#if defined(HEADER)
#include HEADER
#else
#include "tenweld/math.hpp"
#endif

#include <type_traits>

namespace tw = tenweld;
using device = std::conditional_t<TENWELD_HAS_CUDA, tw::gpu, tw::cpu>;

void compute(float* out, const float* a, const float* b, long size) {
  const auto flat = [size](auto* elements) { return tw::wrap(elements, {size}, device{}); };
  flat(out) = tw::tanh(flat(a)) * flat(b) + 1;
}
