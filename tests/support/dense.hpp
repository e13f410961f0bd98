// Evaluates an expression of whole tensors. It compiles only the kernel, and on a gpu only the dense one, which makes a
// table of every op on every type affordable; the layout tests cover the rest of an assignment.
#pragma once

#include <cstdint>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/math.hpp"

namespace test {

/// The part of `evaluate_dense` that is compiled once for a type, and not for each expression.
template <class T>
class dense_result {
 public:
  [[gnu::noinline]] explicit dense_result(std::int64_t size) : elements_(tw::empty<T>({size}, device{})) {}

  [[gnu::noinline]] tw::impl::operand* append_to(tw::impl::operand* table) {
    tw::impl::append_operands("test", elements_, table);
    return table;
  }

  [[nodiscard, gnu::noinline]] std::vector<T> values() const { return tw::to_vector(elements_); }

 private:
  tw::tensor<T, 1, device> elements_;
};

template <class E>
[[gnu::noinline]] std::vector<typename E::value_type> evaluate_dense(const E& e) {
  namespace impl = tw::impl;
  using program = impl::program<typename E::term_type>;
  const program code{{{e.term()}}};
  dense_result<typename E::value_type> out(e.size());
  impl::operand table[program::operand_count];
  impl::operand* next = out.append_to(table);
  impl::append_operands("test", e, next);
  impl::loop nest(e.shape(), table, program::operand_count, 1);
#if defined(TENWELD_TEST_ON_GPU)
  const impl::gpu_backend::evaluator<program> values(code, nest);
  REQUIRE(values.is_dense_from(0));
  impl::gpu_backend::launch_dense<program, impl::gpu_backend::access::dense>("test", e.device(), values);
#else
  impl::run_elementwise("test", e.device(), nest, code);
#endif
  return out.values();
}

/// The hard values of a type: its ends, its neighbours of zero, and for floats the ties, infinities and NaN.
template <class T>
std::vector<T> hard_values() {
  using limits = std::numeric_limits<tw::detail::compute_t<T>>;
  std::vector<T> values;
  if constexpr (tw::detail::floating<T>) {
    using C = tw::detail::compute_t<T>;
    for (const double x : {0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 7.0, 127.5, 255.9, 256.0, 65504.0, 8388609.0, 0x1p31,
                           0x1p32, 0x1p63, 0x1p64, 6e-8}) {
      values.insert(values.end(), {static_cast<T>(static_cast<C>(x)), static_cast<T>(static_cast<C>(-x))});
    }
    for (const C x :
         {limits::max(), limits::denorm_min(), limits::infinity(), -limits::infinity(), limits::quiet_NaN()}) {
      values.push_back(static_cast<T>(x));
    }
  } else {
    for (const std::int64_t x :
         {0LL, 1LL, 2LL, 3LL, 7LL, 8LL, 15LL, 16LL, 31LL, 32LL, 63LL, 64LL, 100LL, 300LL, 70000LL, 5000000000LL}) {
      values.insert(values.end(), {static_cast<T>(x), static_cast<T>(-x)});
    }
    values.insert(values.end(), {limits::lowest(), limits::max(), static_cast<T>(limits::max() / 2 + 1)});
  }
  return values;
}

/// Every pair of hard values, on the device.
template <class T>
struct value_pairs {
  std::vector<T> left;
  std::vector<T> right;
  tw::tensor<T, 1, device> a;
  tw::tensor<T, 1, device> b;

  value_pairs() {
    for (const T x : hard_values<T>()) {
      for (const T y : hard_values<T>()) {
        left.push_back(x);
        right.push_back(y);
      }
    }
    a = upload(left);
    b = upload(right);
  }

  /// `reference` gets each pair as Wide.
  template <class Result, class Wide>
  [[gnu::noinline]] void compare(const char* name, const std::vector<Result>& got,
                                 Wide (*reference)(Wide, Wide)) const {
    using C = tw::detail::compute_t<T>;
    std::vector<Result> expected;
    for (std::size_t i = 0; i < left.size(); ++i) {
      const Wide value = reference(static_cast<C>(left[i]), static_cast<C>(right[i]));
      expected.push_back(static_cast<Result>(static_cast<tw::detail::compute_t<Result>>(value)));
    }
    INFO(name << " of " << tw::detail::element_name<T>() << ", on pairs of " << hard_values<T>().size() << " values");
    CHECK(difference(got, expected) == test::same);
  }
};

}  // namespace test

// A row of a table: an expression of the tensors `a` and `b`, and its value for the numbers `x` and `y` of type `wide`.
#define CHECK_OP(expression, ...)                    \
  pairs.compare(                                     \
      #expression, test::evaluate_dense(expression), \
      +[]([[maybe_unused]] wide x, [[maybe_unused]] wide y) -> wide { return __VA_ARGS__; })
