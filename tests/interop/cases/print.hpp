// The expected texts are NumPy's. tests/interop/compare_with_numpy.py compares many more.
#pragma once

#include <cmath>
#include <limits>
#include <sstream>

#include "support/tensors.hpp"
#include "tenweld/interop/print.hpp"
#include "tenweld/math.hpp"

TEST_CASE("elements line up in nested brackets", "[print]") {
  const auto x = test::make({1, -20, 3, 4, 5, 6, 7, 8});
  CHECK(tw::to_string(tw::reshape(x, {2, 2, 2})) == "[[[  1 -20]\n  [  3   4]]\n\n [[  5   6]\n  [  7   8]]]");
  CHECK(tw::to_string(x, {.line_width = 20}) == "[  1 -20   3   4\n   5   6   7   8]");
  CHECK(tw::to_string(tw::slice(x, 1)) == "-20");
  CHECK(tw::to_string(tw::empty<int>({2, 0})) == "[]");
  CHECK(tw::to_string(test::make<std::int8_t>({-128, 65})) == "[-128   65]");

  std::ostringstream stream;
  stream << (test::make({1.0F, -1.0F}) > 0.0F) << ' ' << tw::float16(0.1F);
  CHECK(stream.str() == "[ True False] 0.1");
}

TEST_CASE("floats share a notation", "[print]") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK(tw::to_string(test::make({1.0F, -0.25F, 10.1F})) == "[ 1.   -0.25 10.1 ]");
  CHECK(tw::to_string(test::make({1.0F, std::nanf(""), -infinity, -0.0F})) == "[  1.  nan -inf  -0.]");
  CHECK(tw::to_string(test::make({1e-5F, 1.5F})) == "[1.0e-05 1.5e+00]");
  CHECK(tw::to_string(test::make({1e100, 2.0})) == "[1.e+100 2.e+000]");
  CHECK(tw::to_string(test::make({2.0 / 3, 0.5})) == "[0.66666667 0.5       ]");
  CHECK(tw::to_string(test::make({2.0 / 3, 0.9999}), {.precision = 2}) == "[0.67 1.  ]");
  CHECK(tw::to_string(test::make({tw::float16(0.1F), tw::float16(3.14159F)})) == "[0.1  3.14]");
  CHECK(tw::to_string(test::make({tw::bfloat16(0.1F), tw::bfloat16(3.14159F)})) == "[0.1  3.14]");
  CHECK(tw::to_string(tw::slice(test::make({2.0}), 0)) == "2.0");
  CHECK(tw::to_string(tw::slice(test::make({1e20}), 0)) == "1e+20");
}

TEST_CASE("only the edges of a large tensor are read", "[print]") {
  const auto x = tw::arange<int>(2000);
  CHECK(tw::to_string(x) == "[   0    1    2 ... 1997 1998 1999]");
  const auto vast = tw::broadcast_to(x, {std::int64_t{1} << 40, 2000});
  CHECK(tw::to_string(vast, {.edge_items = 1}) == "[[   0 ... 1999]\n ...\n [   0 ... 1999]]");
  CHECK_FAILS(tw::shape_error, "precision is -1", tw::to_string(x, {.precision = -1}));
  CHECK_FAILS(tw::shape_error, "edge_items 0", tw::to_string(x, {.edge_items = 0}));
}
