#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "support/tensors.hpp"
#include "tenweld/interop/mdspan.hpp"

TEST_CASE("an mdspan of any strided layout is viewed in place", "[mdspan]") {
  namespace md = cuda::std;
  std::array values{0, 1, 2, 3, 4, 5};
  const md::mdspan<int, md::extents<int, 2, 3>> rows(values.data());
  const md::mdspan<const int, md::dextents<std::size_t, 2>, md::layout_left> columns(values.data(), 2, 3);
  tw::wrap(rows, tw::cpu{})(1, 0) = 30;
  const tw::view<const int, 2> by_columns = tw::wrap(columns, tw::cpu{});
  CHECK_ELEMENTS(by_columns, {0, 2, 4, 1, 30, 5});
  CHECK(tw::wrap(md::mdspan<int, md::extents<int>>(&values[4]), tw::cpu{})() == 4);
}

TEST_CASE("a view becomes an mdspan, and comes back the same", "[mdspan]") {
  auto x = tw::arange<int>(24);
  const auto part = tw::slice(tw::reshape(x, {4, 6}), tw::range{1, 4, 2}, tw::range{0, 6, 3});
  const auto m = tw::as_cuda_mdspan(part);
  CHECK(m(1, 1) == 21);
  CHECK(&m(0, 0) == part.data());
  CHECK(tw::wrap(m, tw::cpu{}).strides() == part.strides());
  CHECK(tw::as_cuda_mdspan(tw::slice(x, 5))() == 5);
  CHECK(tw::as_cuda_mdspan(tw::expand_dims(x, 0))(0, 7) == 7);
  CHECK(tw::as_cuda_mdspan(tw::slice(x, tw::range{0, 0})).empty());
}

TEST_CASE("an mdspan that cannot hold the view is refused", "[mdspan]") {
  namespace md = cuda::std;
  auto x = tw::arange<int>(300);
  const auto matrix = tw::reshape(x, {100, 3});
  using rows_of_3 = md::mdspan<int, md::extents<int, md::dynamic_extent, 3>>;
  using columns = md::mdspan<int, md::dextents<int, 2>, md::layout_left>;
  using tiny = md::mdspan<int, md::dextents<std::int8_t, 2>>;
  CHECK(tw::as_mdspan<rows_of_3>(matrix)(2, 1) == 7);
  CHECK(tw::as_mdspan<columns>(tw::transpose(matrix))(1, 2) == 7);
  CHECK_FAILS(tw::shape_error, "static extent 3 on axis 1", tw::as_mdspan<rows_of_3>(tw::transpose(matrix)));
  CHECK_FAILS(tw::shape_error, "use layout_stride", tw::as_mdspan<columns>(matrix));
  CHECK_FAILS(tw::shape_error, "indices past 127", tw::as_mdspan<tiny>(matrix));
  CHECK_FAILS(tw::shape_error, "strides are positive", tw::as_cuda_mdspan(tw::flip(x, 0)));
  CHECK_FAILS(tw::shape_error, "strides are positive", tw::as_cuda_mdspan(tw::broadcast_to(x, {2, 300})));
}

TEST_CASE("a layout_stride is made exactly where its precondition can hold", "[mdspan]") {
  // As the standard words it: in some order of the axes, each stride is at least the one before times its extent.
  const auto is_allowed = [](const tw::shape_t<3>& shape, const tw::shape_t<3>& strides) {
    std::array<std::size_t, 3> order{0, 1, 2};
    bool found = false;
    do {
      found = found || (strides[order[1]] >= strides[order[0]] * shape[order[0]] &&
                        strides[order[2]] >= strides[order[1]] * shape[order[1]]);
    } while (std::ranges::next_permutation(order).found);
    return found && std::ranges::min(strides) > 0;
  };
  std::array<int, 200> memory{};
  test::random_engine random(1);
  for (int round = 0; round < 2000; ++round) {
    tw::shape_t<3> shape{};
    tw::shape_t<3> strides{};
    for (std::int64_t& extent : shape) extent = test::random_below(random, 5);
    for (std::int64_t& stride : strides) stride = test::random_below(random, 14);
    CAPTURE(shape, strides);
    const auto x = tw::wrap(memory.data(), shape, strides, tw::cpu{});
    try {
      const auto back = tw::wrap(tw::as_cuda_mdspan(x), tw::cpu{});
      REQUIRE(is_allowed(shape, back.strides()));
      if (x.size() != 0) REQUIRE(&back(-1, -1, -1) == &x(-1, -1, -1));
    } catch (const tw::shape_error&) {
      REQUIRE((x.size() != 0 && !is_allowed(shape, strides)));
    }
  }
  auto matrix = tw::zeros<int>({4, 5});
  CHECK_FAILS(tw::shape_error, "eval it first", tw::as_cuda_mdspan(tw::slice(matrix, tw::range{}, tw::range{0, 5, 2})));
}
