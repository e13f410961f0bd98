// One program of files that were compiled with different compilers and flags, all unoptimised, so that nothing is
// inlined and the linker picks among the copies.
#include <cmath>
#include <cstdint>
#include <set>
#include <string>

#include "mixed_part.hpp"
#include "support/skip.hpp"
#include "support/tensors.hpp"

std::string test::reason_to_skip() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2")) return "this CPU lacks AVX2";
#endif
  return "";
}

TEST_CASE("files with different flags work in one program", "[mixed]") {
  constexpr std::int64_t size = 300'000;  // enough for threads
  const auto x = tw::generate<float>({size}, [](std::int64_t i) { return static_cast<double>(i) / size; });
  const auto three = tw::full<float>({1}, 3);
  std::set<std::string> configurations;
  for (part* const compute : {plain_part, flagged_part,
#if defined(WITH_CUDA_PART)
                              cuda_part
#endif
       }) {
    const part_result result = compute(x, three);
    INFO(result.configuration);
    CHECK(configurations.insert(result.configuration).second);
    double worst = 0;
    for (std::int64_t i = 0; i < size; ++i)
      worst = std::fmax(worst, std::abs(result.values(i) - 3 * std::exp(double{x(i)})));
    CHECK(worst < 4e-6);
    CHECK_FAILS(tw::shape_error, "do not broadcast", compute(x, tw::zeros<float>({2})));
  }
}
