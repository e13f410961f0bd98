// Every floating-point function against a long double reference.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <future>
#include <iomanip>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <tenweld/math.hpp>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "support/float_samples.hpp"
#include "support/long_math.hpp"
#include "support/tensors.hpp"

namespace {

using real = long double;

constexpr double infinitely_wrong = std::numeric_limits<double>::infinity();

template <class T>
using operand = const tw::tensor<T, 1, test::device>&;

/// The arguments of a function. One of a single argument ignores `y`.
template <class T>
struct inputs {
  std::vector<T> x;
  std::vector<T> y;
};

template <class T>
struct function {
  std::string name;
  std::vector<T> (*compute)(operand<T> x, operand<T> y);
  real (*reference)(real x, real y);
  double allowed_ulps = 4;

  std::vector<T> operator()(const inputs<T>& in) const {
    const auto upload = [](const std::vector<T>& values) {
      return tw::to(tw::wrap(values.data(), {static_cast<std::int64_t>(values.size())}, tw::cpu{}), test::device{});
    };
    return compute(upload(in.x), upload(in.y));
  }
};

real sigmoid(real x) { return 1 / (1 + std::exp(-x)); }
real softplus(real x) { return std::max(x, 0.0L) + std::log1p(std::exp(-std::abs(x))); }
real normal_cdf(real x) { return std::erfc(-x / std::numbers::sqrt2_v<real>) / 2; }
real gated(real x, real gate) { return gate == 0 ? -0.0L : x * gate; }

#define FORMULAS(computed, expected)                                                   \
  [](operand<T> x, [[maybe_unused]] operand<T> y) { return tw::to_vector(computed); }, \
      [](real x, [[maybe_unused]] real y) { return expected; }

template <class T>
std::vector<function<T>> functions() {
  return {
      {"sqrt", FORMULAS(tw::sqrt(x), std::sqrt(x)), 0.5},
      {"rsqrt", FORMULAS(tw::rsqrt(x), 1 / std::sqrt(x))},
      {"%", FORMULAS(x % y, std::fmod(x, y)), 0},
      {"exp", FORMULAS(tw::exp(x), std::exp(x))},
      {"expm1", FORMULAS(tw::expm1(x), std::expm1(x))},
      {"log", FORMULAS(tw::log(x), std::log(x))},
      {"log1p", FORMULAS(tw::log1p(x), std::log1p(x))},
      {"log2", FORMULAS(tw::log2(x), std::log2(x))},
      {"pow", FORMULAS(tw::pow(x, y), test::long_math::pow(x, y))},
      {"sin", FORMULAS(tw::sin(x), test::long_math::sin(x))},
      {"cos", FORMULAS(tw::cos(x), test::long_math::cos(x))},
      {"tan", FORMULAS(tw::tan(x), test::long_math::tan(x))},
      {"atan2", FORMULAS(tw::atan2(x, y), std::atan2(x, y))},
      {"tanh", FORMULAS(tw::tanh(x), std::tanh(x))},
      {"erf", FORMULAS(tw::erf(x), std::erf(x))},
      {"sigmoid", FORMULAS(tw::sigmoid(x), sigmoid(x))},
      {"softplus", FORMULAS(tw::softplus(x), softplus(x))},
      {"silu", FORMULAS(tw::silu(x), gated(x, sigmoid(x)))},
      {"gelu", FORMULAS(tw::gelu(x), gated(x, normal_cdf(x)))},
  };
}

#undef FORMULAS

template <class T>
function<T> function_named(const std::string& name) {
  const auto all = functions<T>();
  return *std::ranges::find(all, name, &function<T>::name);
}

template <class T>
inputs<T> special_pairs() {
  inputs<T> in;
  for (const T x : test::special_values<T>()) {
    for (const T y : test::special_values<T>()) {
      in.x.push_back(x);
      in.y.push_back(y);
    }
  }
  return in;
}

template <class T>
inputs<T> random_pairs(const function<T>& f, std::uint64_t seed) {
  constexpr int count = test::rounds(1 << 16);
  test::float_sampler<T> sample(seed);
  inputs<T> in;
  for (int i = 0; i < count; ++i) {
    const T x = sample();
    in.x.push_back(x);
    if (f.name == "pow" && !sample.one_in(4)) {
      // Most random powers overflow or vanish, and a negative base needs a whole one.
      const double power = sample.uniform(-1, 1) * sample.exp_reach() / std::log(std::abs(double{x}));
      in.y.push_back(static_cast<T>(x < 0 ? std::round(power) : power));
    } else {
      in.y.push_back(sample());
    }
  }
  return in;
}

/// In units of the last place of `expected`, or of `least_unit` if that is larger. NaN, an infinity and the sign of a
/// zero must match. Rounding to infinity counts as rounding to the next power of two.
template <class T>
double ulps_between(T computed, real expected, real least_unit) {
  using limits = std::numeric_limits<T>;
  if (std::isnan(computed) || std::isnan(expected)) {
    return std::isnan(computed) && std::isnan(expected) ? 0 : infinitely_wrong;
  }
  if (std::signbit(computed) != std::signbit(expected)) return infinitely_wrong;
  if (expected == 0 || std::isinf(expected)) return computed == expected ? 0 : infinitely_wrong;

  const real overflow = std::ldexp(1.0L, limits::max_exponent);
  const real computed_size = std::min(std::abs(real{computed}), overflow);
  const real expected_size = std::min(std::abs(expected), overflow);
  const int exponent = std::clamp(std::ilogb(expected), limits::min_exponent - 1, limits::max_exponent - 1);
  const real unit = std::max(std::ldexp(real{limits::epsilon()}, exponent), least_unit);
  return static_cast<double>(std::abs(computed_size - expected_size) / unit);
}

template <class T>
struct worst_case {
  double ulps = -1;
  T x = 0;
  T y = 0;
  T computed = 0;

  bool operator<(const worst_case& other) const { return ulps < other.ulps; }
};

template <class T>
worst_case<T> measure(const function<T>& f, const inputs<T>& in) {
  const std::vector<T> computed = f(in);
  const bool is_gelu = f.name == "gelu";
  worst_case<T> worst;
  for (std::size_t i = 0; i < in.x.size(); ++i) {
    // Below zero gelu's bound is absolute: four of these units, |x| * 2^-22 for float.
    const real least_unit = is_gelu && in.x[i] < 0 ? -real{in.x[i]} * std::numeric_limits<T>::epsilon() / 2 : 0;
    const double ulps = ulps_between(computed.at(i), f.reference(in.x[i], in.y[i]), least_unit);
    worst = std::max(worst, {ulps, in.x[i], in.y[i], computed[i]});
  }
  return worst;
}

template <class T>
void check_bound(const function<T>& f, const worst_case<T>& worst) {
  INFO(std::setprecision(std::numeric_limits<T>::max_digits10)
       << f.name << " of " << (sizeof(T) == 4 ? "float" : "double") << " x = " << worst.x << ", y = " << worst.y
       << " gave " << worst.computed << ", not " << f.reference(worst.x, worst.y));
  CHECK(worst.ulps <= f.allowed_ulps);
}

/// The largest error over 2^24 samples, which are the same for any number of threads.
template <class T>
double sweep(const function<T>& f) {
  constexpr unsigned batches = 256;
  const unsigned threads = std::max(1U, std::thread::hardware_concurrency());
  const auto measure_share = [&](unsigned first) {
    worst_case<T> worst;
    for (unsigned seed = first; seed < batches; seed += threads) {
      worst = std::max(worst, measure(f, random_pairs(f, seed)));
    }
    return worst;
  };
  std::vector<std::future<worst_case<T>>> shares(threads);
  for (unsigned i = 0; i < threads; ++i) shares[i] = std::async(std::launch::async, measure_share, i);
  worst_case<T> worst;
  for (auto& share : shares) worst = std::max(worst, share.get());
  check_bound(f, worst);
  return worst.ulps;
}

template <class T>
bool same_value(T a, T b) {
  return (std::isnan(a) && std::isnan(b)) || (a == b && std::signbit(a) == std::signbit(b));
}

}  // namespace

TEMPLATE_TEST_CASE("float functions handle special values", "[accuracy]", float, double) {
  for (const auto& f : functions<TestType>()) check_bound(f, measure(f, special_pairs<TestType>()));
}

TEMPLATE_TEST_CASE("float functions stay within their bounds", "[accuracy]", float, double) {
  for (const auto& f : functions<TestType>()) check_bound(f, measure(f, random_pairs(f, 1)));
}

TEMPLATE_TEST_CASE("a float function's result does not depend on its neighbours", "[accuracy]", float, double) {
  for (const auto& f : functions<TestType>()) {
    auto in = random_pairs(f, 2);
    auto expected = f(in);
    for (auto* values : {&in.x, &in.y, &expected}) std::shuffle(values->begin(), values->end(), std::mt19937(3));
    INFO(f.name);
    CHECK(std::ranges::equal(f(in), expected, same_value<TestType>));
  }
}

TEMPLATE_TEST_CASE("saturating functions reach their limits exactly", "[accuracy]", float, double) {
  using values = std::vector<TestType>;
  constexpr TestType infinity = std::numeric_limits<TestType>::infinity();
  const inputs<TestType> far{{-infinity, -1000, 1000, infinity}, values(4)};
  CHECK(function_named<TestType>("tanh")(far) == values{-1, -1, 1, 1});
  CHECK(function_named<TestType>("erf")(far) == values{-1, -1, 1, 1});
  CHECK(function_named<TestType>("sigmoid")(far) == values{0, 0, 1, 1});
  for (const char* name : {"softplus", "silu", "gelu"}) {
    INFO(name);
    CHECK(function_named<TestType>(name)(far) == values{0, 0, 1000, infinity});
  }
}

#if !defined(TENWELD_TEST_ON_GPU)
TEMPLATE_TEST_CASE("pow is exact on the CPU where the power is a float", "[accuracy]", float, double) {
  using T = TestType;
  inputs<T> in;
  std::vector<T> expected;
  for (int base = 2; base < 1000; ++base) {
    int exponent = 1;
    for (std::int64_t power = base; power < std::int64_t{1} << std::numeric_limits<T>::digits; power *= base) {
      in.x.push_back(static_cast<T>(base));
      in.y.push_back(static_cast<T>(exponent++));
      expected.push_back(static_cast<T>(power));
    }
  }
  CHECK(std::ranges::equal(function_named<T>("pow")(in), expected));
}

TEST_CASE("tables give the same bits in packs that a double has made shorter", "[accuracy]") {
  std::vector<float> values(4096);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) / 199 - 10;
  const auto x = test::upload(values);
  const auto alone = tw::eval(tw::tanh(x) * tw::exp(x));
  CHECK(tw::to_vector(tw::cast<double>(tw::tanh(x) * tw::exp(x))) == tw::to_vector(tw::cast<double>(alone)));
}
#endif

TEST_CASE("largest errors of the float functions", "[.][sweep]") {
  const auto singles = functions<float>();
  const auto doubles = functions<double>();
  std::printf("| function | float | double |\n|---|---|---|\n");
  for (std::size_t i = 0; i < singles.size(); ++i) {
    std::printf("| `%s` | %.2f | %.2f |\n", singles[i].name.c_str(), sweep(singles[i]), sweep(doubles[i]));
  }
}
