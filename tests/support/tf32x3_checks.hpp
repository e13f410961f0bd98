// What `exact` promises of floats, on each plan that splits them for the tensor cores. An Op has `choices()`, which are
// those plans without K splits, and `multiply(a, b)`, which gives A times the transpose of B.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <random>
#include <vector>

#include "support/plan_choices.hpp"
#include "support/tensors.hpp"

namespace test::tf32x3 {

inline constexpr std::size_t side = 136;

/// `side` rows of A and of B's transpose.
struct factors {
  std::size_t depth;
  std::vector<float> a;
  std::vector<float> b;

  factors(std::size_t k, float lowest, float scale = 1) : depth(k), a(side * k), b(side * k) {
    test::random_engine random(k);
    std::uniform_real_distribution<float> draw(lowest, 1);
    for (float& value : a) value = draw(random) * scale;
    for (float& value : b) value = draw(random) / std::sqrt(scale);
  }

  template <class Sum>
  [[nodiscard]] std::vector<Sum> by_fma() const {
    std::vector<Sum> sums(side * side);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      for (std::size_t k = 0; k < depth; ++k)
        sums[i] = std::fma(Sum{a[i / side * depth + k]}, Sum{b[i % side * depth + k]}, sums[i]);
    }
    return sums;
  }
};

inline double error_of(const std::vector<float>& got, const std::vector<double>& expected) {
  double errors = 0;
  double sizes = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    errors += (got[i] - expected[i]) * (got[i] - expected[i]);
    sizes += expected[i] * expected[i];
  }
  return std::sqrt(errors / sizes);
}

/// Calls `check(result)` for each plan that can run, and for the planner's own.
template <class Op, class Check>
void for_each_plan(const factors& given, const Check& check) {
  const auto a = tw::eval(tw::reshape(upload(given.a), {side, -1}));
  const auto b = tw::eval(tw::reshape(upload(given.b), {side, -1}));
  int index = 0;
  for (const auto& choice : Op::choices()) {
    const tw::detail::forced_choice forced(choice);
    const std::vector<float> got = Op::multiply(a, b);
    INFO("choice " << index++ << ", depth " << given.depth);
    if (forced.was_taken()) check(got);
  }
  check(Op::multiply(a, b));
}

/// Split floats err no more than a chain of FMAs.
template <class Op>
void check_error() {
  for (const std::size_t depth : {64, 96, 128, 160, 192, 256, 1024}) {
    for (const factors& given :
         {factors(depth, -1), factors(depth, 0), factors(depth, -1, 0x1p-120F), factors(depth, -1, 0x1p100F)}) {
      const std::vector<double> expected = given.by_fma<double>();
      const double of_chain = error_of(given.by_fma<float>(), expected);
      // Scaled operands take FMAs themselves, in another order.
      for_each_plan<Op>(given,
                        [&](const std::vector<float>& got) { CHECK(error_of(got, expected) <= 1.05 * of_chain); });
    }
  }
}

/// Infinities and the largest floats give what FMAs give, and touch no other result.
template <class Op>
void check_huge_operands() {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const factors plain(256, -1);
  factors wild = plain;
  for (std::size_t k = 0; k < wild.depth; ++k) wild.a[k] = k == 40 ? std::numeric_limits<float>::max() : 0;
  wild.a[wild.depth + 100] = infinity;
  wild.a[2 * wild.depth + 7] = std::nanf("");
  wild.b[100] = 0;
  wild.b[wild.depth + 100] = -infinity;
  wild.b[2 * wild.depth + 40] = 0.5F;
  const std::vector<float> expected = wild.by_fma<float>();

  std::vector<std::vector<float>> untouched;
  for_each_plan<Op>(plain, [&](const std::vector<float>& got) { untouched.push_back(got); });
  std::size_t plan = 0;
  for_each_plan<Op>(wild, [&](const std::vector<float>& got) {
    std::vector<float> wanted = untouched.at(plan++);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (i / side < 3 || i % side == 1)
        wanted[i] = expected[i];
      else if (i % side < 3)
        wanted[i] = got[i];  // their weights have changed
    }
    CHECK(test::difference(got, wanted) == test::same);
  });
}

/// A tiny float among ordinary ones is multiplied whole.
template <class Op>
void check_tiny_operand() {
  factors given(256, -1);
  for (std::size_t k = 0; k < given.depth; ++k) given.a[k] = k == 9 ? -0x1.fedcbap-125F : 0;
  for (float& value : given.b) value *= 0x1p40F;
  const std::vector<float> expected = given.by_fma<float>();
  for_each_plan<Op>(given, [&](const std::vector<float>& got) {
    CHECK(std::vector(got.begin(), got.begin() + side) == std::vector(expected.begin(), expected.begin() + side));
  });
}

}  // namespace test::tf32x3
