#include <cstdint>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/tf32x3_checks.hpp"

namespace {

/// Each row of A is two pixels, which meet the two taps of each output channel.
struct by_conv {
  static auto choices() {
    auto all = test::conv_choices();
    std::erase_if(
        all, [](const auto& choice) { return !choice.kernel || !choice.kernel->tf32x3 || choice.kernel->splits > 1; });
    return all;
  }

  static std::vector<float> multiply(const tw::tensor<float, 2, tw::gpu>& a, const tw::tensor<float, 2, tw::gpu>& b) {
    const std::int64_t channels = a.shape()[1] / 2;
    return tw::to_vector(tw::conv(tw::reshape(a, {1, -1, channels}),
                                  tw::permute(tw::reshape(b, {-1, 2, channels}), {0, 2, 1}),
                                  {.stride = 2, .layout = tw::channels_last}));
  }
};

}  // namespace

TEST_CASE("a convolution of split floats errs no more than a chain of FMAs", "[conv][tf32x3]") {
  test::tf32x3::check_error<by_conv>();
}

TEST_CASE("a convolution takes infinite, huge and tiny floats as FMAs do", "[conv][tf32x3]") {
  test::tf32x3::check_huge_operands<by_conv>();
  test::tf32x3::check_tiny_operand<by_conv>();
}
