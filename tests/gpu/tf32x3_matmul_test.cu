#include <vector>

#include "support/matmul_cases.hpp"
#include "support/tf32x3_checks.hpp"

namespace {

struct by_matmul {
  static auto choices() {
    auto all = test::matmul_choices({sizeof(float)});
    std::erase_if(all, [](const auto& choice) { return !choice.tf32x3 || choice.splits > 1; });
    return all;
  }

  static std::vector<float> multiply(const tw::tensor<float, 2, tw::gpu>& a, const tw::tensor<float, 2, tw::gpu>& b) {
    return tw::to_vector(tw::matmul(a, tw::transpose(b)));
  }
};

}  // namespace

TEST_CASE("a product of split floats errs no more than a chain of FMAs", "[matmul][tf32x3]") {
  test::tf32x3::check_error<by_matmul>();
}

TEST_CASE("a product takes infinite, huge and tiny floats as FMAs do", "[matmul][tf32x3]") {
  test::tf32x3::check_huge_operands<by_matmul>();
  test::tf32x3::check_tiny_operand<by_matmul>();
}
