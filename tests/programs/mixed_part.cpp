#include "mixed_part.hpp"

#include "tenweld/math.hpp"

#if !defined(PART)
#define PART plain_part
#endif
#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)

namespace tw = tenweld;

part_result PART(const tw::tensor<float, 1>& x, const tw::tensor<float, 1>& y) {
  part_result result{tw::exp(x), EXPANDED_TEXT_OF(TENWELD_CONFIG)};
#if TENWELD_HAS_CUDA
  if (tw::gpu_count() > 0) result.values = tw::to(tw::exp(tw::to(x, tw::gpu{})), tw::cpu{});
#endif
  result.values *= y;
  return result;
}
