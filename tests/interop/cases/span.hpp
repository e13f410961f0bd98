#pragma once

#include <array>
#include <span>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/interop/span.hpp"

TEST_CASE("a container or span is viewed in place", "[span]") {
  std::vector<int> values{1, 2, 3, 4, 5, 6};
  const tw::view<int, 2> matrix = tw::wrap(values, {-1, 3});
  CHECK(matrix.shape() == tw::shape_t<2>{2, 3});
  tw::slice(matrix, 1) = tw::slice(matrix, 0);
  CHECK(values == std::vector{1, 2, 3, 1, 2, 3});

  const tw::view<const int, 1> read_only = tw::wrap(std::as_const(values), tw::cpu{.threads = 1});
  CHECK(read_only.data() == values.data());
  CHECK(read_only.device().threads == 1);

  CHECK_ELEMENTS(tw::wrap(std::span(values).subspan(2, 2), tw::cpu{}), {3, 1});
  const tw::view<int, 2, tw::gpu> elsewhere = tw::wrap(std::span(values), tw::shape_t<2>{3, 2}, tw::gpu{});
  CHECK(elsewhere.strides() == tw::shape_t<2>{2, 1});

  std::array<int, 2> pair{7, 8};
  CHECK_ELEMENTS(tw::wrap(pair), {7, 8});
  std::vector<int> nothing;
  CHECK(tw::wrap(nothing, {0, 3}).size() == 0);
  CHECK_FAILS(tw::shape_error, "[4, 2]", tw::wrap(values, {4, 2}));
}

TEST_CASE("as_span takes only row-major elements without gaps", "[span]") {
  auto x = tw::zeros<int>({2, 3});
  const std::span<int> row = tw::as_span(tw::slice(x, 1));
  CHECK(row.data() == x.data() + 3);
  CHECK(row.size() == 3);
  const std::span<const int> all = tw::as_span(std::as_const(x));
  CHECK(all.size() == 6);
  CHECK(tw::as_span(tw::slice(x, tw::range{}, tw::range{0, 0})).empty());
  CHECK_FAILS(tw::shape_error, "strides [1, 3]", tw::as_span(tw::transpose(x)));
}
