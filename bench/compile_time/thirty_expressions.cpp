// Thirty distinct expressions, for the cpu and, by nvcc, for the gpu.
#include <type_traits>

#include "tenweld/math.hpp"

namespace tw = tenweld;
using matrix = tw::tensor<float, 2, std::conditional_t<TENWELD_HAS_CUDA, tw::gpu, tw::cpu>>;

void compute(matrix& y, const matrix& a, const matrix& b, const matrix& c) {
  y = a + b;
  y = a * b + c;
  y = a * a + 1;
  y = (a - b) / c;
  y = 2 * a - 3 * b;
  y = tw::tanh(a) * b + 1;
  y = tw::exp(-a * a);
  y = tw::sqrt(a * a + b * b);
  y = tw::where(a > b, a, c);
  y = tw::relu(a + b) * c;
#if !defined(TEN)
  y = tw::sigmoid(a) * b;
  y = tw::abs(a - b) + c;
  y = tw::maximum(a, b) - tw::minimum(a, c);
  y = tw::log(a + 1) * b;
  y = (a + b) * (a - b);
  y = a / (b + 0.5F);
  y = tw::clamp(a * b, 0, 6);
  y = tw::exp(a) / (c + 1);
  y = tw::where(a < 0, a * 0.1F, a);
  y = a + (b - a) * c;
  y = tw::sin(a) + b;
  y = tw::floor(a * 255) / 255;
  y = tw::gelu(a + b);
  y = a * b * c - 2;
  y = -a + b / 3;
  y = tw::sqrt(tw::abs(c)) * a;
  y = (a - 0.5F) * 2 + b;
  y = tw::tanh(a + b) - c;
  y = a * (1 - b) + c * b;
  y = tw::maximum(a * b, 0) + 1;
#endif
}
