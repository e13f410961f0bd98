#include <cstdlib>
#include <string>

#include "support/skip.hpp"
#include "tenweld/tensor.hpp"

// TENWELD_SIMD is only a cap. A run that falls short of it would repeat a lower level under the wrong name.
std::string test::reason_to_skip() {
  const char* variable = std::getenv("TENWELD_SIMD");
  const std::string wanted = variable == nullptr ? "" : variable;
  const bool optional_level = wanted == "avx2" || wanted == "avx512";
  return optional_level && wanted != tenweld::simd_level() ? "this machine lacks " + wanted : "";
}
