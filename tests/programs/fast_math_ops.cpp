#include <cstdint>

#include "fast_math.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/where.hpp"

namespace tw = tenweld;

#if defined(__FAST_MATH__)
op_results with_fast_math(const std::vector<float>& values) {
#else
op_results with_exact_math(const std::vector<float>& values) {
#endif
  const auto x = tw::wrap(values.data(), {values.size()}, tw::cpu{});
  const auto y = tw::flip(x, 0);
  const auto wholes = tw::eval(tw::cast<std::int64_t>(x));
  const auto floats = [](const auto& result) { return tw::to_vector(tw::cast<float>(result)); };
  return {{"exp", floats(tw::exp(x))},
          {"expm1", floats(tw::expm1(x))},
          {"log", floats(tw::log(tw::abs(x)))},
          {"log1p", floats(tw::log1p(tw::abs(x)))},
          {"pow", floats(tw::pow(tw::abs(x), y * 0.125F))},
          {"sin", floats(tw::sin(x))},
          {"tanh", floats(tw::tanh(x))},
          {"sigmoid", floats(tw::sigmoid(x))},
          {"gelu", floats(tw::gelu(tw::abs(x)))},
          {"rsqrt", floats(tw::rsqrt(tw::abs(x)))},
          {"round", floats(tw::round(x))},
          {"floor_mod", floats(tw::floor_mod(x, y))},
          {"divide", floats(x / y)},
          {"divide by a number", floats(x / values[1])},
          {"divide in short packs", floats(tw::cast<double>(x / y))},
          {"sqrt", floats(tw::sqrt(tw::abs(x)))},
          {"sqrt in short packs", floats(tw::cast<double>(tw::sqrt(tw::abs(x))))},
          {"maximum", floats(tw::maximum(x, y))},
          {"isnan", floats(tw::isnan(x))},
          {"isinf", floats(tw::isinf(x))},
          {"to int", floats(tw::cast<int>(x))},
          {"to float16", floats(tw::cast<tw::float16>(x))},
          {"to bfloat16", floats(tw::cast<tw::bfloat16>(x))},
          {"integers beside floats", floats((wholes < x) + 2 * (wholes == y) + 4 * (wholes != x))},
          {"integers beside numbers", floats((wholes <= values.back()) + 2 * (values[values.size() / 4] != wholes))},
          {"flatnonzero", floats(tw::flatnonzero(x))},
          {"sum", floats(tw::sum(x))},
          {"max", floats(tw::max(x))},
          {"argmax of pairs", floats(tw::argmax(tw::reshape(x, {-1, 2}), 1))},
          {"argmin", floats(tw::argmin(x))}};
}
