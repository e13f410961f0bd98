#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "support/own_device.hpp"
#include "support/tensors.hpp"
#include "tenweld/axes.hpp"

namespace {

using floats = std::vector<float>;

/// Integers in [low, high). Floats get a seventh of one, so that the order of a sum shows in its bits.
template <class T, std::size_t Rank>
tw::tensor<T, Rank> random_tensor(const std::array<std::int64_t, Rank>& shape, std::int64_t low, std::int64_t high) {
  auto x = tw::empty<T>(shape);
  std::mt19937_64 random(static_cast<std::uint64_t>(x.size() + high));
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::int64_t whole = low + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(high - low));
    if constexpr (std::is_integral_v<T>) {
      x.data()[i] = static_cast<T>(whole);
    } else {
      x.data()[i] = static_cast<T>(static_cast<float>(whole) / 7);
    }
  }
  return x;
}

template <class X, class T>
bool same_bits(const X& actual, const tw::tensor<T, 3>& expected) {
  const auto host = tw::to(actual, tw::cpu{});
  return std::memcmp(host.data(), expected.data(), static_cast<std::size_t>(expected.size()) * sizeof(T)) == 0;
}

/// `length` values go to each line of a destination [outer, extent, inner].
struct workload {
  std::int64_t outer, extent, inner, length;
};

// They reach each sort, runs of every length, and on the cpu single columns, strips and bands.
constexpr workload workloads[] = {{1, 1, 1, 1},      {2, 5, 3, 20},          {3, 1000, 1, 300}, {1, 7, 45, 1917},
                                  {2, 300, 2, 3000}, {1, 3, 1, 300'000},     {2, 900, 2, 5000}, {1, 4, 9000, 30},
                                  {700, 9, 1, 400},  {1, 70'000, 1, 250'000}};

template <class T>
void check_scatter_add(const workload& w, const test::device& device = {}) {
  CAPTURE(w.outer, w.extent, w.inner, w.length);
  using wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, std::conditional_t<sizeof(T) == 8, T, float>>;
  const auto indices = random_tensor<std::int64_t>(tw::shape_t<1>{w.length}, -w.extent, w.extent);
  const auto values = random_tensor<T>(tw::shape_t<3>{w.outer, w.length, w.inner}, -100, 101);
  auto expected = random_tensor<T>(tw::shape_t<3>{w.outer, w.extent, w.inner}, -1, 2);
  auto actual = tw::to(expected, device);

  const auto widen = [](T value) { return static_cast<wide>(value); };
  auto totals = tw::empty<wide>({w.extent});
  for (std::int64_t o = 0; o < w.outer; ++o) {
    for (std::int64_t i = 0; i < w.inner; ++i) {
      for (std::int64_t p = 0; p < w.extent; ++p) totals(p) = widen(expected(o, p, i));
      for (std::int64_t j = 0; j < w.length; ++j) totals(indices(j)) += widen(values(o, j, i));
      for (std::int64_t p = 0; p < w.extent; ++p) expected(o, p, i) = static_cast<T>(totals(p));
    }
  }
  tw::scatter_add(actual, tw::to(indices, device), tw::to(values, device), 1);
  CHECK(same_bits(actual, expected));
}

template <class T>
void check_put(const workload& w, const tw::shape_t<3>& index_shape, const test::device& device = {}) {
  CAPTURE(w.outer, w.extent, w.inner, index_shape);
  const auto indices = random_tensor<std::int32_t>(index_shape, -w.extent, w.extent);
  const auto values = random_tensor<T>(tw::shape_t<3>{w.outer, w.length, w.inner}, -100, 101);
  auto expected = random_tensor<T>(tw::shape_t<3>{w.outer, w.extent, w.inner}, -1, 2);
  auto actual = tw::to(expected, device);

  const auto spread = tw::broadcast_to(indices, values.shape());
  for (std::int64_t o = 0; o < w.outer; ++o) {
    for (std::int64_t j = 0; j < w.length; ++j) {
      for (std::int64_t i = 0; i < w.inner; ++i) expected(o, spread(o, j, i), i) = values(o, j, i);
    }
  }
  tw::put_along_axis(actual, tw::to(indices, device), tw::to(values, device), 1);
  CHECK(same_bits(actual, expected));
}

/// A gpu reports a bad index at its next wait.
template <class Call>
void run_and_wait(const Call& call) {
  call();
  tw::synchronize(test::device{});
}

}  // namespace

TEMPLATE_TEST_CASE("scatter_add has the bits of a plain loop", "[scatter]", float, double, tw::float16, std::int8_t,
                   std::uint16_t, std::int64_t) {
  for (const workload& w : workloads) check_scatter_add<TestType>(w);
}

TEMPLATE_TEST_CASE("put_along_axis lets the last of equal indices win", "[scatter]", float, std::int8_t) {
  for (const workload& w : workloads) {
    check_put<TestType>(w, {w.outer, w.length, w.inner});
    check_put<TestType>(w, {1, w.length, w.inner});
    check_put<TestType>(w, {1, w.length, 1});
  }
}

TEST_CASE("scatter_add is the adjoint of gather on every axis", "[scatter]") {
  const test::device device;
  const auto x = tw::to(random_tensor<std::int64_t>(tw::shape_t<3>{4, 5, 6}, -50, 50), device);
  const auto indices = tw::to(random_tensor<std::int32_t>(tw::shape_t<2>{3, 7}, -4, 4), device);
  const auto dot = [](const auto& a, const auto& b) {
    const auto left = tw::to_vector(a);
    const auto right = tw::to_vector(b);
    return std::inner_product(left.begin(), left.end(), right.begin(), std::int64_t{0});
  };
  for (const int axis : {0, 1, -1}) {
    const auto gathered = tw::gather(x, tw::transpose(indices), axis);
    const auto y = tw::to(random_tensor<std::int64_t>(gathered.shape(), -50, 50), device);
    auto gradient = tw::zeros<std::int64_t>(x.shape(), device);
    tw::scatter_add(gradient, tw::transpose(indices), y, axis);
    CHECK(dot(gathered, y) == dot(x, gradient));
  }
}

TEST_CASE("scatter_add takes numbers, broadcasts, expressions and any order", "[scatter]") {
  const auto indices = test::make<std::int64_t>({2, 0, -1});
  const auto row = test::make<float>({1, 10});
  auto x = tw::zeros<float>({3, 2}, test::device{});
  tw::scatter_add(x, indices, 1);
  CHECK(tw::to_vector(x) == floats{1, 1, 0, 0, 2, 2});
  tw::scatter_add(x, indices, row, 0, tw::unordered);
  CHECK(tw::to_vector(x) == floats{2, 11, 0, 0, 4, 22});
  tw::scatter_add(x, -indices, -row, 0);
  CHECK(tw::to_vector(x) == floats{1, 1, -2, -20, 4, 22});
  tw::scatter_add(x, tw::slice(indices, 2), 0.5, 1);
  CHECK(tw::to_vector(x) == floats{1, 1.5F, -2, -19.5F, 4, 22.5F});
}

TEST_CASE("scatter_add rounds a float16 sum once, and takes bool as or", "[scatter]") {
  const auto indices = tw::zeros<std::int64_t>({4096}, test::device{});
  auto total = tw::zeros<tw::float16>({1}, test::device{});
  tw::scatter_add(total, indices, 1);
  CHECK(static_cast<float>(tw::item(total)) == 4096);

  auto seen = tw::zeros<bool>({2}, test::device{});
  tw::scatter_add(seen, indices, true);
  CHECK(tw::to_vector(seen) == std::vector<bool>{true, false});
}

TEST_CASE("scatters write through any strides, and nowhere else", "[scatter]") {
  const auto strided = [](auto& whole) {
    return tw::permute(tw::slice(whole, tw::range{3, 0, -1}, tw::range{}, tw::range{0, 6, 2}), {2, 1, 0});
  };
  const auto host_values = random_tensor<float>(tw::shape_t<3>{3, 3, 3}, -100, 100);
  const auto values = tw::to(host_values, test::device{});
  const std::vector<std::int64_t> places{1, -2, 0};
  const auto indices = test::upload(places);
  for (const int axis : {0, 1, 2}) {
    auto added = random_tensor<float>(tw::shape_t<3>{5, 3, 7}, -100, 100);
    auto replaced = added;
    auto actual = tw::to(added, test::device{});
    for (std::int64_t n = 0; n < 27; ++n) {
      tw::shape_t<3> at{n / 9, n / 3 % 3, n % 3};
      const float value = host_values(at[2], at[1], at[0]);
      auto& moved = at[static_cast<std::size_t>(axis)];
      moved = places[static_cast<std::size_t>(moved)];
      strided(added)(at[0], at[1], at[2]) += value;
      strided(replaced)(at[0], at[1], at[2]) = value;
    }
    tw::scatter_add(strided(actual), indices, tw::transpose(values), axis);
    CHECK(same_bits(actual, added));

    tw::shape_t<3> line{1, 1, 1};
    line[static_cast<std::size_t>(axis)] = 3;
    tw::put_along_axis(strided(actual), tw::reshape(indices, line), tw::transpose(values), axis);
    CHECK(same_bits(actual, replaced));
  }
}

TEST_CASE("scatters read operands that overlap the destination first", "[scatter]") {
  auto x = test::make<std::int64_t>({1, 2, 3, 0});
  tw::scatter_add(x, x, x);
  CHECK(tw::to_vector(x) == std::vector<std::int64_t>{1, 3, 5, 3});

  auto y = test::make<float>({1, 2, 3, 4});
  tw::put_along_axis(y, test::make<std::int32_t>({3, 2, 1, 0}), y, 0);
  CHECK(tw::to_vector(y) == floats{4, 3, 2, 1});
}

TEST_CASE("a bad index is reported and touches nothing outside the destination", "[scatter]") {
  auto whole = tw::zeros<float>({9}, test::device{});
  const auto middle = tw::slice(whole, tw::range{3, 6});
  const std::int64_t bad_ones[] = {3, -4, (std::int64_t{1} << 32) + 1, std::numeric_limits<std::int64_t>::min()};
  for (const std::int64_t bad : bad_ones) {
    const auto indices = test::make<std::int64_t>({0, bad, 2});
    const auto message = test::contains("index " + std::to_string(bad) + " is out of range for an extent of 3");
    CHECK_THROWS_WITH(run_and_wait([&] { tw::scatter_add(middle, indices, 1); }), message);
    CHECK_THROWS_WITH(run_and_wait([&] { tw::scatter_add(middle, indices, 1, 0, tw::unordered); }), message);
    CHECK_THROWS_AS(run_and_wait([&] { tw::put_along_axis(middle, indices, 1, 0); }), tw::index_error);
  }
  CHECK_THROWS_AS(
      run_and_wait([&] { tw::scatter_add(tw::slice(whole, tw::range{0, 0}), test::make<std::int64_t>({0}), 1); }),
      tw::index_error);
  CHECK(tw::to_vector(tw::slice(whole, tw::range{0, 3})) == floats{0, 0, 0});
  CHECK(tw::to_vector(tw::slice(whole, tw::range{6, 9})) == floats{0, 0, 0});
}

TEST_CASE("no indices, or shapes that do not fit, change nothing", "[scatter]") {
  const test::device device;
  auto x = tw::zeros<float>({2, 3}, device);
  const auto indices = tw::zeros<std::int64_t>({4}, device);
  const auto grid = tw::zeros<std::int32_t>({2, 4}, device);
  const auto values = tw::ones<float>({2, 5}, device);
  tw::scatter_add(x, tw::slice(indices, tw::range{0, 0}), 1, 1);
  tw::put_along_axis(x, tw::slice(grid, tw::range{}, tw::range{0, 0}), 1, 1);

  CHECK_THROWS_AS(tw::scatter_add(x, indices, 1, 2), tw::shape_error);
  CHECK_THROWS_WITH(tw::scatter_add(x, indices, values, 1), test::contains("[2, 5] does not broadcast to [2, 4]"));
  CHECK_THROWS_WITH(tw::put_along_axis(x, grid, values, 1), test::contains("[2, 5] does not broadcast to [2, 4]"));
  CHECK_THROWS_WITH(tw::put_along_axis(x, grid, 1, 0), test::contains("shape [2, 3] and the indices [2, 4]"));
  CHECK_THROWS_WITH(tw::scatter_add(tw::broadcast_to(tw::slice(x, 0), {2, 3}), indices, 1),
                    test::contains("overlaps itself"));
  CHECK_THROWS_WITH(tw::scatter_add(x, tw::broadcast_to(tw::slice(indices, 0), {std::int64_t{1} << 31}), 1),
                    test::contains("cannot send 2147483648 values"));
  CHECK(tw::to_vector(x) == floats(6, 0));
}

#if defined(TENWELD_TEST_ON_GPU)
TEST_CASE("scatters replay in a graph on changing indices", "[scatter]") {
  const test::stream stream;
  auto indices = tw::zeros<std::int64_t>({10'000}, stream.device());
  auto x = tw::zeros<float>({3}, stream.device());
  const auto step = [&] {
    tw::put_along_axis(x, indices, 1, 0);
    tw::scatter_add(x, indices, 2);
  };
  step();
  const test::graph graph(stream.device(), step);
  indices = -1;
  graph.replay();
  CHECK(tw::to_vector(x) == floats{20'001, 0, 20'001});

  indices = 3;
  graph.replay();
  CHECK_THROWS_AS(tw::synchronize(stream.device()), tw::index_error);
}
#else
TEST_CASE("scatters do not depend on the thread count", "[scatter]") {
  for (const int threads : {1, 3, 7}) {
    for (const workload& w : {workload{1, 1000, 1, 800'000}, workload{2, 5, 5000, 90}, workload{1, 1, 1, 400'000}}) {
      check_scatter_add<float>(w, {.threads = threads});
      check_scatter_add<tw::float16>(w, {.threads = threads});
      check_put<float>(w, {w.outer, w.length, w.inner}, {.threads = threads});
    }
  }
}
#endif
