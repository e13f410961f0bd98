#include <type_traits>

#include "tenweld/conv.hpp"

namespace tw = tenweld;
using image = tw::tensor<float, 4, std::conditional_t<TENWELD_HAS_CUDA, tw::gpu, tw::cpu>>;

image compute(const image& x, const image& w) { return tw::relu(tw::conv_transpose(x, w, {.stride = 2})); }
