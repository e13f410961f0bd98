#include "faults/legacy_stream_part.hpp"
#include "tenweld/math.hpp"

namespace tw = tenweld;

tw::tensor<float, 1, tw::gpu> test::sevens_on_the_legacy_stream() {
  auto x = tw::full<float>({1}, 6, tw::gpu{});
  x = tw::eval(x) + 1;
  return x;
}
