#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "support/device.hpp"
#include "support/own_device.hpp"
#include "support/tensors.hpp"
#include "tenweld/axes.hpp"

namespace {

using positions = std::vector<std::int64_t>;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();

/// Random bit patterns, which cover NaNs, infinities and denormals, drawn from `variety` different ones.
template <class T>
tw::tensor<T, 3> random_elements(const tw::shape_t<3>& shape, std::uint64_t variety) {
  auto x = tw::empty<T>(shape);
  std::mt19937_64 random(static_cast<std::uint64_t>(x.size()));
  for (std::int64_t i = 0; i < x.size(); ++i) {
    std::uint64_t bits = random() % variety * 0x9e3779b97f4a7c15U;
    bits ^= bits >> 29;
    if constexpr (std::is_same_v<T, bool>) bits %= 2;
    std::memcpy(static_cast<void*>(x.data() + i), &bits, sizeof(T));
  }
  return x;
}

template <class T>
bool is_less(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return a < b;
  } else {
    using real = std::conditional_t<sizeof(T) == 8, double, float>;
    const auto x = static_cast<real>(a);
    const auto y = static_cast<real>(b);
    return x < y || (!std::isnan(x) && std::isnan(y));
  }
}

/// The first `kept` positions along the middle axis, row-major.
template <class T>
positions plain_argsort(const tw::tensor<T, 3>& x, tw::sort_order order, std::int64_t kept) {
  const auto [outer, length, inner] = x.shape();
  const std::int64_t stride = inner;
  positions result(static_cast<std::size_t>(outer * kept * inner));
  positions line(static_cast<std::size_t>(length));
  for (std::int64_t o = 0; o < outer; ++o) {
    for (std::int64_t i = 0; i < inner; ++i) {
      const T* first = &x(o, 0, i);
      std::iota(line.begin(), line.end(), 0);
      std::ranges::stable_sort(line, [&](std::int64_t a, std::int64_t b) {
        return order == tw::ascending ? is_less(first[a * stride], first[b * stride])
                                      : is_less(first[b * stride], first[a * stride]);
      });
      for (std::int64_t rank = 0; rank < kept; ++rank) {
        result[static_cast<std::size_t>((o * kept + rank) * inner + i)] = line[static_cast<std::size_t>(rank)];
      }
    }
  }
  return result;
}

template <class T>
void check_argsort(const tw::shape_t<3>& shape, const test::device& device = {}) {
  for (const std::uint64_t variety : {std::uint64_t{7}, std::uint64_t{1} << 40}) {
    const auto host = random_elements<T>(shape, variety);
    const auto x = tw::to(host, device);
    for (const tw::sort_order order : {tw::ascending, tw::descending}) {
      CAPTURE(shape, variety, order);
      const auto sorted = tw::argsort(x, 1, order);
      CHECK(sorted.shape() == shape);
      CHECK((tw::to_vector(sorted) == plain_argsort(host, order, shape[1])));
    }
  }
}

void check_top_k(const tw::tensor<float, 3>& host, std::int64_t k, const test::device& device = {}) {
  CAPTURE(host.shape(), k);
  const auto [values, indices] = tw::top_k(tw::to(host, device), k, 1);
  const positions expected = plain_argsort(host, tw::descending, k);
  REQUIRE(values.shape() == tw::shape_t<3>{host.shape()[0], k, host.shape()[2]});
  REQUIRE(indices.shape() == values.shape());
  CHECK((tw::to_vector(indices) == expected));

  const std::vector<float> found = tw::to_vector(values);
  const std::int64_t inner = host.shape()[2];
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const auto at = static_cast<std::size_t>(i);
    const float wanted = host(i / inner / k, expected[at], i % inner);
    wrong += std::bit_cast<std::uint32_t>(found[at]) != std::bit_cast<std::uint32_t>(wanted) ? 1 : 0;
  }
  CHECK(wrong == 0);
}

}  // namespace

TEST_CASE("argsort is stable both ways, with NaN greatest and the zeros equal", "[sort]") {
  const auto x = test::make<float>({0.0F, -not_a_number, 1, -0.0F, -inf, not_a_number, inf, 0.0F, 1, -1e-45F});
  CHECK(tw::to_vector(tw::argsort(x, 0)) == positions{4, 9, 0, 3, 7, 2, 8, 6, 1, 5});
  CHECK(tw::to_vector(tw::argsort(x, -1, tw::descending)) == positions{1, 5, 6, 2, 8, 0, 3, 7, 9, 4});
}

TEMPLATE_TEST_CASE("argsort orders every kind of element", "[sort]", bool, std::int8_t, std::uint16_t, std::int32_t,
                   std::int64_t, tw::float16, tw::bfloat16) {
  for (const std::int64_t length : {20, 700, 5000}) check_argsort<TestType>({2, length, 2});
}

TEMPLATE_TEST_CASE("argsort is right on both sides of every size threshold", "[sort]", float, double) {
  const std::int64_t lengths[] = {1, 2, 7, 96, 97, 512, 513, 1917, 2048, 2049, 4096, 4097, 20'001};
  for (const std::int64_t length : lengths) {
    check_argsort<TestType>({1, length, 1});
    check_argsort<TestType>({3, length, 1});
    check_argsort<TestType>({2, length, 3});
  }
  check_argsort<TestType>({70'000, 3, 1});
  check_argsort<TestType>({1, 200'003, 1});
}

TEST_CASE("argsort takes more long rows than fit in one batch", "[sort][large]") {
  constexpr std::int64_t length = 5000;
  constexpr std::int64_t rows = tw::detail::gpu_tuning::sorted_batch / length + 2;
  const auto distinct = random_elements<float>({3, length, 1}, 1000);
  const positions expected = plain_argsort(distinct, tw::ascending, length);
  const auto x = tw::broadcast_to(tw::to(distinct, test::device{}), {rows / 3 + 1, 3, length, 1});
  const positions sorted = tw::to_vector(tw::argsort(x, 2));
  std::int64_t wrong = 0;
  for (std::size_t i = 0; i < sorted.size(); ++i) wrong += sorted[i] != expected[i % expected.size()] ? 1 : 0;
  CHECK(wrong == 0);
}

TEST_CASE("argsort takes strided views and expressions", "[sort]") {
  const auto x = tw::reshape(test::make<float>({3, -1, 2, -2, 0, 1}), {2, 3});
  CHECK(tw::to_vector(tw::argsort(tw::transpose(x), 0)) == positions{1, 0, 2, 1, 0, 2});
  CHECK(tw::to_vector(tw::argsort(tw::flip(x, 1), 1)) == positions{1, 0, 2, 2, 1, 0});
  CHECK(tw::to_vector(tw::argsort(tw::abs(x), 1)) == positions{1, 2, 0, 1, 2, 0});
}

TEST_CASE("argsort of a float16 expression sees the unrounded values", "[sort]") {
  const auto x = test::make<tw::float16>({tw::float16(0.5F), tw::float16(0.25F), tw::float16(-2)});
  CHECK(tw::to_vector(tw::argsort(x + 2048, 0)) == positions{2, 1, 0});
  CHECK(tw::to_vector(tw::argsort(tw::eval(x + 2048), 0)) == positions{2, 0, 1});
}

TEST_CASE("top_k gives the largest first, and equals by lower index", "[sort]") {
  const auto [values, indices] = tw::top_k(tw::reshape(test::make<float>({1, 5, 3, 5, 3}), {1, 1, 5}), 3, -1);
  CHECK(tw::to_vector(values) == std::vector<float>{5, 5, 3});
  CHECK(tw::to_vector(indices) == positions{1, 3, 2});

  for (const std::int64_t length : {1, 30, 320, 1917, 4000, 150'000}) {
    for (const std::uint64_t variety : {std::uint64_t{7}, std::uint64_t{1} << 40}) {
      const auto x = random_elements<float>({2, length, length < 10'000 ? 3 : 1}, variety);
      for (const std::int64_t k : {std::int64_t{0}, std::int64_t{1}, length / 32, length / 32 + 1, length}) {
        check_top_k(x, k);
      }
    }
  }
}

TEST_CASE("top_k takes a rising row, in which every element beats the ones before", "[sort]") {
  check_top_k(tw::reshape(tw::arange<float>(10'000), {1, -1, 1}), 10);
}

TEST_CASE("sorting nothing gives nothing", "[sort]") {
  const auto x = tw::empty<float>({2, 0, 3}, test::device{});
  CHECK(tw::argsort(x, 0).shape() == x.shape());
  CHECK(tw::argsort(x, 1).shape() == x.shape());
  CHECK(tw::top_k(x, 0, 1).values.shape() == x.shape());
  CHECK(tw::top_k(x, 2, 2).indices.shape() == tw::shape_t<3>{2, 0, 2});
}

TEST_CASE("sorting refuses a bad axis, a bad k and an axis of 2^31", "[sort]") {
  const auto x = tw::empty<float>({1, 5, 1}, test::device{});
  CHECK_THROWS_AS(tw::argsort(x, 3), tw::shape_error);
  CHECK_THROWS_AS(tw::top_k(x, 1, -4), tw::shape_error);
  CHECK_THROWS_AS(tw::top_k(x, -1, 1), tw::shape_error);
  CHECK_THROWS_WITH(tw::top_k(x, 6, 1), test::contains("k is 6 for axis 1 of shape [1, 5, 1]; use 0 to 5"));
  CHECK_THROWS_WITH(tw::argsort(tw::broadcast_to(x, {1, 5, std::int64_t{1} << 31}), 2),
                    test::contains("longer than 2147483647"));
}

#if defined(TENWELD_TEST_ON_GPU)
TEST_CASE("each kind of sort replays in a graph on changing data", "[sort]") {
  const test::stream stream;
  for (const std::int64_t length : {50, 1917, 30'000}) {
    auto x = tw::zeros<float>({3, length, 1}, stream.device());
    auto order = tw::argsort(x, 1);
    const test::graph graph(stream.device(), [&] { order = tw::argsort(x, 1); });
    for (const std::uint64_t variety : {10U, 1'000'000U}) {
      const auto host = random_elements<float>(x.shape(), variety);
      tw::copy(x, host);
      graph.replay();
      CHECK((tw::to_vector(order) == plain_argsort(host, tw::ascending, length)));
    }
  }
}
#else
TEST_CASE("top_k selects from short and ragged rows, among few and many different values", "[sort]") {
  for (const std::int64_t length : {31, 32, 47, 128, 257, 5000}) {
    for (const std::uint64_t variety : {1U, 3U, 40U, 1'000'000U}) {
      const auto x = random_elements<float>({5, length, 1}, variety);
      for (const std::int64_t k : {1, 4, 8, 9, 16, 17}) check_top_k(x, k);
      check_top_k(x, length / 8);
    }
  }
  // NaN has the least key, past which the bar cannot be lowered.
  check_top_k(tw::full<float>({1, 500, 1}, not_a_number), 3);
}

TEST_CASE("sorting does not depend on the thread count", "[sort]") {
  for (const int threads : {1, 3, 40}) {
    check_argsort<float>({1, 400'000, 1}, {.threads = threads});
    check_argsort<float>({50, 1000, 1}, {.threads = threads});
    check_top_k(random_elements<float>({1, 2'000'000, 1}, 100'000), 60'000, {.threads = threads});
    check_top_k(random_elements<float>({1, 2'000'000, 1}, 100'000), 250'000, {.threads = threads});
  }
}
#endif
