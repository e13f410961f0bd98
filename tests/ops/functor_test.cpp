// The caller's own functors: map, generate and for_each_index.
#include <cstdint>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/math.hpp"

namespace {

constexpr test::device device{};

struct scaled_quotient {
  double scale;
  TENWELD_HOST_DEVICE double operator()(int a, int b) const {
    const auto quotient = a / b;
    return scale * static_cast<double>(quotient);
  }  // NOLINT(bugprone-integer-division)
};

struct low_bits {
  TENWELD_HOST_DEVICE bool operator()(tw::float16 x) const { return (x.bits() & 1U) != 0; }
};

struct digits {
  TENWELD_HOST_DEVICE std::int64_t operator()(std::int64_t i, std::int64_t j, std::int64_t k) const {
    return 1'000'000 * i + 1000 * j + k;
  }
};

struct seven {
  TENWELD_HOST_DEVICE int operator()() const { return 7; }
};

template <class T>
struct add_to_bins {
  tw::accessor_t<const int, 2, test::device> bins;
  tw::accessor_t<T, 1, test::device> totals;

  TENWELD_HOST_DEVICE void operator()(std::int64_t i, std::int64_t j) const {
    if (i < 100) tw::atomic_add(&totals(bins(j, bins.extent(-1) - 1)), 1);
  }
};

struct add_tiny_or_zero {
  tw::accessor_t<float, 1, test::device> totals;

  TENWELD_HOST_DEVICE void operator()(std::int64_t i) const { tw::atomic_add(&totals(0), i % 2 == 0 ? 0x1p-149F : 0); }
};

}  // namespace

TEST_CASE("map fuses a functor, which sees only real elements", "[functor]") {
  const auto a = test::make({10, 20, 30});
  const auto b = test::make({3, 4, 7});  // a stray zero in a spare lane would trap
  CHECK_ELEMENTS(tw::map(scaled_quotient{0.5}, a, b) + 1, {2.5, 3.5, 3});
  CHECK_ELEMENTS(tw::map(scaled_quotient{1}, a, 10), {1, 2, 3});
}

TEST_CASE("map gives float16 to a functor that takes nothing else", "[functor]") {
  CHECK_ELEMENTS(tw::map(low_bits{}, test::make({tw::float16(1024.0F), tw::float16(1025.0F)})), {false, true});
}

TEST_CASE("generate", "[functor]") {
  std::vector<std::int64_t> expected;
  for (std::int64_t i = 0; i < 7L * 131 * 97; ++i) expected.push_back(digits{}(i / 97 / 131, i / 97 % 131, i % 97));
  CHECK_ELEMENTS(tw::generate<std::int64_t>({7, 131, 97}, digits{}, device), expected);
  CHECK(tw::generate<std::int64_t>({7, 0, 97}, digits{}, device).size() == 0);
  CHECK(tw::item(tw::generate<int>({}, seven{}, device)) == 7);
}

TEMPLATE_TEST_CASE("for_each_index with accessors and atomic_add", "[functor]", std::int16_t, std::uint32_t,
                   std::int64_t, tw::float16, float, double) {
  auto bins = test::make({0, 9, 1, 9, 1, 9});
  auto totals = test::upload(std::vector<TestType>(2));
  const add_to_bins<TestType> add{tw::accessor(tw::flip(tw::reshape(bins, {3, 2}), 1)), tw::accessor(totals)};
  tw::for_each_index({40'000, 3}, add, device);
  CHECK_ELEMENTS(totals, {static_cast<TestType>(100.0F), static_cast<TestType>(200.0F)});
}

TEST_CASE("atomic_add keeps denormals", "[functor]") {
  auto totals = test::make({0x1p-149F});
  tw::for_each_index({62}, add_tiny_or_zero{tw::accessor(totals)}, device);
  CHECK_ELEMENTS(totals, {0x1p-144F});
}
