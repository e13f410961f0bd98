// Each function that --use_fast_math replaces with an instruction of its own. Only its PTX is looked at.
#include "tenweld/backend/gpu/lane.hpp"

// NOLINTNEXTLINE(misc-use-internal-linkage): nothing launches it
__global__ void replaced_functions(tenweld::impl::gpu_backend::lane<float>* values) {
  const auto x = values[0];
  const auto y = values[1];
  values[0] = sin(x) + cos(x) + tan(x) + log(x) + log2(x) + pow(x, y) + tanh(x) + sqrt(x) / y;
}
