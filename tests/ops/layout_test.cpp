// Seeded property tests: any shape, strides, broadcasting and overlap give what a plain loop gives.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "support/layouts.hpp"
#include "tenweld/math.hpp"

namespace {

template <class T>
T subtracted(T a, T b) {
  return static_cast<T>(static_cast<tw::detail::compute_t<T>>(test::widened(a) - test::widened(b)));
}

/// All three operands lie in one buffer if `overlapping`. The whole buffer is compared, so a stray write shows.
template <class T, std::size_t Rank>
void check_difference(test::random_engine& random, std::int64_t most, bool overlapping) {
  const auto shape = test::random_shape<Rank>(random, most);
  const test::layout<Rank> out(random, shape, false);
  const test::layout<Rank> a(random, shape, true);
  test::layout<Rank> b = test::random_below(random, 4) == 0 ? out : test::layout<Rank>(random, shape, true);
  INFO(describe(out) << "\n" << describe(a) << "\n" << describe(b) << "\noverlapping " << overlapping);

  const auto before = test::random_values<T>(random, overlapping ? std::max({out.end, a.end, b.end}) : out.end);
  const auto a_memory = overlapping ? before : test::random_values<T>(random, a.end);
  const auto b_memory = overlapping ? before : test::random_values<T>(random, b.end);
  auto expected = before;
  const auto out_places = out.places();
  const auto a_places = a.places();
  const auto b_places = b.places();
  for (std::size_t i = 0; i < out_places.size(); ++i) {
    expected[out_places[i]] = subtracted(a_memory[a_places[i]], b_memory[b_places[i]]);
  }

  auto buffer = test::upload(before);
  auto a_buffer = test::upload(a_memory);
  auto b_buffer = test::upload(b_memory);
  out.over(buffer) = a.over(overlapping ? buffer : a_buffer) - b.over(overlapping ? buffer : b_buffer);
  REQUIRE(test::difference(tw::to_vector(buffer), expected) == test::same);
}

}  // namespace

TEMPLATE_TEST_CASE("random layouts", "[layout]", std::int8_t, tw::float16, float, std::int64_t) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(60); ++round) {
    const bool overlapping = round % 3 == 0;
    check_difference<TestType, 1>(random, 50'000, overlapping);
    check_difference<TestType, 2>(random, 50'000, overlapping);
    check_difference<TestType, 3>(random, 50'000, overlapping);
    check_difference<TestType, 5>(random, 20'000, overlapping);
    check_difference<TestType, 8>(random, 5'000, overlapping);
  }
}

TEST_CASE("random layouts that are large enough for threads", "[layout]") {
  test::random_engine random(11);
  for (int round = 0; round < test::rounds(12); ++round) check_difference<float, 3>(random, 1'500'000, round % 3 == 0);
}

TEST_CASE("random layouts of mixed types and two outputs", "[layout]") {
  test::random_engine random(5);
  for (int round = 0; round < test::rounds(200); ++round) {
    const auto shape = test::random_shape<3>(random, 30'000);
    const test::random_view<std::uint8_t, 3> bytes(random, shape);
    const test::random_view<float, 3> singles(random, shape);
    const test::layout<3> sum_place(random, shape, false);
    const test::layout<3> less_place(random, shape, false);
    INFO(describe(bytes.place) << "\n"
                               << describe(singles.place) << "\n"
                               << describe(sum_place) << "\n"
                               << describe(less_place));
    std::vector<float> sums(static_cast<std::size_t>(sum_place.end), -1);
    std::vector<bool> less(static_cast<std::size_t>(less_place.end), true);
    auto sum_buffer = test::upload(sums);
    auto less_buffer = test::upload(less);

    tw::assign(tw::outputs(sum_place.over(sum_buffer), less_place.over(less_buffer)), bytes.view + singles.view,
               bytes.view < 50);

    const auto sum_places = sum_place.places();
    const auto less_places = less_place.places();
    for (std::size_t i = 0; i < sum_places.size(); ++i) {
      sums[sum_places[i]] = static_cast<float>(bytes.values[i]) + singles.values[i];
      less[less_places[i]] = bytes.values[i] < 50;
    }
    REQUIRE(test::difference(tw::to_vector(sum_buffer), sums) == test::same);
    REQUIRE(test::difference(tw::to_vector(less_buffer), less) == test::same);
  }
}

TEST_CASE("a value does not depend on its position, the alignment or the strides", "[layout]") {
  const auto formula = [](const auto& x) { return x * x + tw::exp(x * 0.03F) * x; };
  const auto table = tw::to_vector(formula(tw::arange<float>(100, test::device{})));
  test::random_engine random(7);
  for (int round = 0; round < test::rounds(100); ++round) {
    const test::random_view<float, 2> x(random, test::random_shape<2>(random, 20'000));
    std::vector<float> expected;
    for (const float value : x.values) expected.push_back(table[static_cast<std::size_t>(value)]);
    INFO(describe(x.place));
    REQUIRE(test::difference(tw::to_vector(formula(x.view)), expected) == test::same);
  }
}

TEST_CASE("adding a matrix's transpose to it in place", "[layout]") {
  auto flat = tw::arange<float>(128 * 128, test::device{});
  const auto x = tw::reshape(flat, {128, 128});
  x += tw::transpose(x);
  std::vector<float> expected;
  for (int i = 0; i < 128; ++i) {
    for (int j = 0; j < 128; ++j) expected.push_back(static_cast<float>(129 * (i + j)));
  }
  CHECK_ELEMENTS(flat, expected);
}

TEST_CASE("transposing a long and thin float16 matrix", "[layout]") {
  constexpr std::int64_t length = 1 << 22;
  test::random_engine random(3);
  const auto values = test::random_values<tw::float16>(random, 2 * length);
  const auto flat = test::upload(values);
  for (const std::int64_t rows : {length, std::int64_t{2}}) {
    const auto columns = static_cast<std::size_t>(2 * length / rows);
    std::vector<tw::float16> expected;
    for (std::size_t column = 0; column < columns; ++column) {
      for (std::size_t i = column; i < values.size(); i += columns) expected.push_back(values[i]);
    }
    CHECK(std::ranges::equal(tw::to_vector(tw::transpose(tw::reshape(flat, {rows, -1}))), expected));
  }
}

TEMPLATE_TEST_CASE("long rows into a dense tensor", "[layout]", std::int8_t, tw::float16, float, std::int64_t) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(120); ++round) {
    const tw::shape_t<3> shape{1 + test::random_below(random, 3), 1 + test::random_below(random, 4),
                               test::one_of(random, {512, 513, 1023, 1040, 2000})};
    const test::random_view<TestType, 3> a(random, shape);
    const test::random_view<TestType, 3> b(random, {shape[0], shape[1], round % 2 == 0 ? 1 : shape[2]});
    std::vector<TestType> expected;
    for (std::size_t i = 0; i < a.values.size(); ++i) {
      expected.push_back(subtracted(a.values[i], b.values[i / (a.values.size() / b.values.size())]));
    }
    INFO(describe(a.place) << "\n" << describe(b.place));
    REQUIRE(test::difference(tw::to_vector(a.view - b.view), expected) == test::same);
  }
}
