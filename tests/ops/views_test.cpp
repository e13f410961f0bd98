// The ops that change only shapes and strides, on tensors and on expressions.
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "support/tensors.hpp"
#include "tenweld/math.hpp"

namespace {

constexpr test::device device{};
using tw::none;
using tw::range;

auto counting(std::int64_t rows, std::int64_t columns) {
  return tw::reshape(tw::arange<float>(rows * columns, device), {rows, columns});
}

}  // namespace

TEST_CASE("a range is Python's slice", "[views]") {
  const auto x = tw::arange<float>(6, device);
  constexpr auto huge = std::numeric_limits<std::int64_t>::max();
  CHECK_ELEMENTS(tw::slice(x, range{1, 5, 2}), {1, 3});
  CHECK_ELEMENTS(tw::slice(x, range{-2, none}), {4, 5});
  CHECK_ELEMENTS(tw::slice(x, range{none, -4}), {0, 1});
  CHECK_ELEMENTS(tw::slice(x, range{none, none, -2}), {5, 3, 1});
  CHECK_ELEMENTS(tw::slice(x, range{4, 1, -1}), {4, 3, 2});
  CHECK_ELEMENTS(tw::slice(x, range{99, -99, -5}), {5, 0});
  CHECK_ELEMENTS(tw::slice(x, range{-huge, huge, huge}), {0});
  CHECK_ELEMENTS(tw::slice(x, range{none, none, -huge - 1}), {5});
  CHECK(tw::slice(x, range{4, 2}).size() == 0);
  CHECK(tw::slice(x, range{6, none}).size() == 0);
}

TEST_CASE("views of a matrix", "[views]") {
  const auto x = counting(2, 3);
  CHECK_ELEMENTS(tw::slice(x, -1), {3, 4, 5});
  CHECK_ELEMENTS(tw::slice(x, range{}, 1), {1, 4});
  CHECK(tw::item(tw::slice(x, 1, 0)) == 3);
  CHECK_ELEMENTS(tw::transpose(x), {0, 3, 1, 4, 2, 5});
  CHECK_ELEMENTS(tw::flip(x, -1), {2, 1, 0, 5, 4, 3});
  CHECK(test::shape_of(tw::permute(tw::expand_dims(x, 0), {2, 0, -2})) == test::longs{3, 1, 2});
  CHECK(test::shape_of(tw::permute(x, std::array{-1, 0})) == test::longs{3, 2});
  CHECK(test::shape_of(tw::permute(x + 1, std::array<std::size_t, 2>{1, 0})) == test::longs{3, 2});
  CHECK_FAILS(tw::shape_error, "axis", tw::permute(x, std::array<std::uint64_t, 2>{~std::uint64_t{0}, 0}));
  CHECK(test::shape_of(tw::squeeze(tw::expand_dims(x, -1), 2)) == test::longs{2, 3});
  CHECK_ELEMENTS(tw::broadcast_to(tw::slice(x, range{}, range{0, 1}), {2, 2}), {0, 0, 3, 3});
  CHECK(test::shape_of(tw::reshape(tw::slice(x, 0, 0), {1, -1})) == test::longs{1, 1});
}

TEST_CASE("views of an expression reach its broadcast operands", "[views]") {
  const auto e = counting(2, 1) + tw::arange<float>(3, device);  // [[0, 1, 2], [1, 2, 3]]
  CHECK_ELEMENTS(tw::slice(e, 1, range{none, none, -1}), {3, 2, 1});
  CHECK_ELEMENTS(tw::transpose(e), {0, 1, 1, 2, 2, 3});
  CHECK_ELEMENTS(tw::flip(e, 0), {1, 2, 3, 0, 1, 2});
  CHECK_ELEMENTS(tw::broadcast_to(tw::expand_dims(tw::slice(e, range{}, 2), 1), {2, 2}), {2, 2, 3, 3});
}

TEST_CASE("a row times itself as a column", "[views]") {
  const auto a = test::make({1.0F, 2.0F, 3.0F});
  CHECK_ELEMENTS(a * tw::expand_dims(a, 1), {1, 2, 3, 2, 4, 6, 3, 6, 9});
}

TEST_CASE("a broadcast scalar, squeezed and assigned", "[views]") {
  auto out = tw::zeros<float>({16}, device);
  out = tw::squeeze(tw::broadcast_to(tw::full<float>({}, 3, device), {16, 1}), 1);
  CHECK_ELEMENTS(out, std::vector<float>(16, 3));
}

TEST_CASE("where broadcasts all three operands", "[views]") {
  const auto condition = test::make({true, false});
  CHECK_ELEMENTS(tw::where(tw::expand_dims(condition, 1), test::make({1.0F, 2.0F, 3.0F}), 0), {1, 2, 3, 0, 0, 0});
  CHECK_FAILS(tw::shape_error, "[2] and [2, 3]", tw::where(condition, counting(2, 3), counting(2, 3)));
}

TEST_CASE("a view that cannot exist names both sides", "[views]") {
  const auto x = counting(2, 3);
  CHECK_FAILS(tw::index_error, "index -3 is out of range for axis 0 of extent 2", tw::slice(x, -3));
  CHECK_FAILS(tw::index_error, "out of range", tw::slice(x, ~std::size_t{0}));
  CHECK_FAILS(tw::shape_error, "step on axis 1 is 0", tw::slice(x, 0, range{0, 1, 0}));
  CHECK_FAILS(tw::shape_error, "axis 2 does not exist in rank 2", tw::flip(x, 2));
  CHECK_FAILS(tw::shape_error, "[1, -1] names axis 1", tw::permute(x, {1, -1}));
  CHECK_FAILS(tw::shape_error, "has extent 2, not 1", tw::squeeze(x, 0));
  CHECK_FAILS(tw::shape_error, "[2, 3] does not broadcast to [2, 4]", tw::broadcast_to(x, {2, 4}));
  CHECK_FAILS(tw::shape_error, "[2, 3] into [4, -1]", tw::reshape(x, {4, -1}));
  CHECK_FAILS(tw::shape_error, "only one extent", tw::reshape(x, {-1, -1}));
  CHECK_FAILS(tw::shape_error, "without a copy", tw::reshape(tw::transpose(x), {6}));
  const auto long_row = tw::broadcast_to(tw::slice(x, 0, 0), {1LL << 40});
  CHECK_FAILS(tw::shape_error, "too large", long_row * tw::expand_dims(long_row, 1));
}

TEST_CASE("a slice of one row of an expression broadcasts", "[views]") {
  const auto x = tw::reshape(tw::arange<float>(6, test::device{}), {3, 2});
  auto y = tw::zeros<float>({3, 2}, test::device{});
  tw::assign(y, tw::slice(x * 10, tw::range{0, 1}));
  CHECK_ELEMENTS(y, {0, 10, 0, 10, 0, 10});
  tw::assign(y, tw::slice(x * 10, tw::range{2, 3}, tw::range{1, 2}));
  CHECK_ELEMENTS(y, {50, 50, 50, 50, 50, 50});
}

TEMPLATE_TEST_CASE("braced lists may depend on a template's parameters", "[views]", std::int16_t) {
  constexpr std::int64_t two = sizeof(TestType);
  const auto x = tw::ones<float>({two, 3}, test::device{});
  CHECK(test::shape_of(tw::reshape(tw::ones<float>({6}, test::device{}), {3, two})) == test::longs{3, 2});
  CHECK(test::shape_of(tw::broadcast_to(tw::ones<float>({}, test::device{}), {two})) == test::longs{2});
  CHECK(test::shape_of(x) == test::longs{2, 3});
}
