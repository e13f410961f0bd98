#include <type_traits>

#include "tenweld/conv.hpp"

namespace tw = tenweld;
using image = tw::tensor<float, 4, std::conditional_t<TENWELD_HAS_CUDA, tw::gpu, tw::cpu>>;

image compute(const image& x, const image& w) { return tw::relu(tw::conv_transpose(x, w, {.stride = 2})); }

#if defined(SIX)
void compute_more(image& y, const image& x, const image& w, const image& bias) {
  const auto sums = tw::conv_transpose(x, w, {.stride = 2});
  y = sums + bias;
  y = tw::leaky_relu(sums + bias, 0.2);
  y = tw::tanh(sums + bias);
  y = tw::silu(sums * bias + bias);
  y = tw::relu(sums + bias + y);
}
#endif
