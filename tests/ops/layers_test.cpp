// Padding, repeating, stacking, pooling and resizing.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/nn.hpp"

namespace {

constexpr test::device device{};
constexpr float quiet_nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();

using shape5 = std::array<std::int64_t, 5>;

/// The references work on one axis at a time, in double.
struct array {
  test::longs shape;
  std::vector<double> values;

  /// `value_at(line, i)` is result `i` of a line along the axis.
  template <class ValueAt>
  [[nodiscard]] array along(std::size_t axis, std::int64_t extent, const ValueAt& value_at) const {
    std::size_t inner = 1;
    for (std::size_t i = axis + 1; i < shape.size(); ++i) inner *= static_cast<std::size_t>(shape[i]);
    std::vector<double> line(static_cast<std::size_t>(shape[axis]));
    const auto length = static_cast<std::size_t>(extent);
    array result{shape, std::vector<double>(values.size() / line.size() * length)};
    result.shape[axis] = extent;
    for (std::size_t k = 0; k < values.size() / line.size(); ++k) {
      for (std::size_t i = 0; i < line.size(); ++i) line[i] = values[(k / inner * line.size() + i) * inner + k % inner];
      for (std::size_t i = 0; i < length; ++i) {
        result.values[(k / inner * length + i) * inner + k % inner] =
            value_at(line.data(), static_cast<std::int64_t>(i));
      }
    }
    return result;
  }
};

template <class T>
std::vector<double> in_double(const std::vector<T>& values) {
  std::vector<double> wide;
  for (const T value : values) wide.push_back(static_cast<double>(test::widened<T>(value)));
  return wide;
}

template <class X>
void check_near(const X& got, const array& expected, double tolerance = 0) {
  REQUIRE(test::shape_of(got) == expected.shape);
  std::vector<double> values = in_double(tw::to_vector(got));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - expected.values[i]) <= tolerance) values[i] = expected.values[i];
  }
  REQUIRE(test::difference(values, expected.values) == test::same);
}

/// For values up to 100.
template <class T>
constexpr double rounding = sizeof(T) == 2   ? 0.04
                            : sizeof(T) == 4 ? 1e-4
                                             : 1e-12;

array padded(const array& x, std::size_t axis, std::int64_t before, std::int64_t after, int mode, double fill) {
  const std::int64_t n = x.shape[axis];
  return x.along(axis, before + n + after, [&](const double* line, std::int64_t i) {
    for (i -= before; i < 0 || i >= n;) {
      if (mode == 3) return fill;
      if (mode == 0 || n == 1) i = std::clamp<std::int64_t>(i, 0, n - 1);
      if (mode == 1 && n > 1) i = i < 0 ? -i : 2 * (n - 1) - i;
      if (mode == 2 && n > 1) i += i < 0 ? n : -n;
    }
    return line[i];
  });
}

/// Rank 5, with one to three spatial axes in use and extents near the kernels' thresholds.
shape5 random_image_shape(test::random_engine& random, bool channels_last) {
  const std::int64_t channels = test::one_of(random, {1, 1, 2, 3, 5, 8, 16, 24, 33, 1100});
  std::array<std::int64_t, 3> spatial{1, 1, 1};
  std::int64_t room = 20000 / channels;
  for (std::int64_t axis = 2, first = test::random_below(random, 3); axis >= first; --axis) {
    const std::int64_t extent = std::min(room, test::one_of(random, {1, 2, 3, 7, 8, 14, 17, 33, 70, 130, 2500}));
    room /= spatial[static_cast<std::size_t>(axis)] = extent;
  }
  const std::int64_t batch = 1 + test::random_below(random, std::min<std::int64_t>(room, 6));
  return channels_last ? shape5{batch, spatial[0], spatial[1], spatial[2], channels}
                       : shape5{batch, channels, spatial[0], spatial[1], spatial[2]};
}

template <class T>
auto line_of(std::initializer_list<T> values) {
  return tw::reshape(test::make(values), {1, 1, -1});
}

}  // namespace

TEMPLATE_TEST_CASE("pad and repeat on random layouts", "[layers]", std::uint8_t, float, double) {
  test::random_engine random(sizeof(TestType));
  const auto width = [&] { return test::one_of(random, {0, 1, 1, 2, 3, 9}); };
  for (int round = 0; round < test::rounds(100); ++round) {
    const test::random_view<TestType, 3> x(random, test::random_shape<3>(random, round % 10 == 0 ? 5000 : 600));
    INFO("round " << round << ", " << describe(x.place));
    array expected{test::shape_of(x.view), in_double(x.values)};
    // Each gives the same type, and applies itself to `expected` too.
    const auto step = [&](const auto& e) {
      const auto axis = static_cast<std::size_t>(test::random_below(random, 3));
      const auto mode = static_cast<int>(test::random_below(random, 5));
      const std::int64_t before = width();
      const std::int64_t after = width();
      const std::int64_t fill = test::random_below(random, 2);
      if (mode == 4) {
        expected = expected.along(axis, expected.shape[axis] * (before + 1),
                                  [&](const double* line, std::int64_t i) { return line[i / (before + 1)]; });
        return tw::repeat(e, before + 1, axis);
      }
      expected = padded(expected, axis, before, after, mode, static_cast<double>(fill));
      return mode == 3 ? tw::pad(e, axis, before, after, tw::fill{fill})
                       : tw::pad(e, axis, before, after, static_cast<tw::pad_mode>(mode));
    };
    const auto once = step(x.view);
    check_near(once, expected);
    check_near(step(once), expected);
  }
}

TEST_CASE("pad's modes at any width, and its errors", "[layers]") {
  const auto x = test::make<float>({1, 2, 3});
  CHECK_ELEMENTS(tw::pad(x, 0, 1, 7, tw::reflect), {2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2});
  CHECK_ELEMENTS(tw::pad(x, -1, 4, 1, tw::circular), {3, 1, 2, 3, 1, 2, 3, 1});
  CHECK_ELEMENTS(tw::pad(x, 0, 2, 1, tw::edge), {1, 1, 1, 2, 3, 3});
  CHECK_ELEMENTS(tw::pad(x, 0, 1, 0), {0, 1, 2, 3});
  const auto nothing = tw::empty<float>({0}, device);
  CHECK_ELEMENTS(tw::pad(nothing, 0, 1, 1, tw::fill{-inf}), {-inf, -inf});
  CHECK(tw::eval(tw::pad(nothing, 0, 0, 0, tw::edge)).size() == 0);
  CHECK(tw::eval(tw::repeat(x, 0, 0)).size() == 0);

  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  CHECK_FAILS(tw::shape_error, "no element to copy", tw::pad(nothing, 0, 1, 0, tw::reflect));
  CHECK_FAILS(tw::shape_error, "neither may be negative", tw::pad(x, 0, 1, -1));
  CHECK_FAILS(tw::shape_error, "too large", tw::pad(x, 0, most, most));
  CHECK_FAILS(tw::shape_error, "axis 1", tw::pad(x, 1, 1, 1));
  CHECK_FAILS(tw::shape_error, "the count is -1", tw::repeat(x, -1, 0));
  CHECK_FAILS(tw::shape_error, "must fit", tw::repeat(x, most, 0));
}

TEST_CASE("a layer is lazy, and may be viewed, fused and written over its source", "[layers]") {
  auto x = test::make<float>({0, 0, 0, 0});
  const auto e = tw::pad(x + x, 0, 1, 1, tw::circular);
  tw::assign(x, test::make<float>({1, 2, 3, 4}));
  CHECK_ELEMENTS(e, {8, 2, 4, 6, 8, 2});
  CHECK_ELEMENTS(tw::repeat(tw::slice(e, tw::range{1, 3}), 2, 0), {2, 2, 4, 4});
  CHECK_ELEMENTS(tw::pad(tw::flip(e, 0), 0, 0, 0), {2, 8, 6, 4, 2, 8});

  const auto shifted = tw::pad(tw::slice(x, tw::range{0, 3}), 0, 1, 0);
  CHECK_ELEMENTS(shifted + x, {1, 3, 5, 7});
  x = shifted + x;
  CHECK_ELEMENTS(x, {1, 3, 5, 7});
  x = shifted;
  CHECK_ELEMENTS(x, {0, 1, 3, 5});

  const auto halves = test::make<tw::float16>({tw::float16(300.0F)});
  STATIC_REQUIRE(std::same_as<tw::impl::extreme_t<decltype(tw::pad(halves, 0, 1, 0))>, tw::float16>);
  CHECK_ELEMENTS(tw::pad(halves * halves, 0, 1, 0) / halves, {tw::float16(0.0F), tw::float16(300.0F)});
}

#if defined(TENWELD_TEST_ON_GPU)
TEST_CASE("layers past 2^31 elements", "[layers][huge]") {
  constexpr std::int64_t length = (std::int64_t{1} << 31) + 1;
  const auto x = tw::reshape(test::make<std::uint8_t>({1, 2, 3}), {1, 1, 3});
  const auto long_line = tw::eval(tw::pad(x, 2, 0, length - 3, tw::circular));
  const auto last_of = [](const auto& y) { return tw::slice(y, 0, 0, tw::range{-3, tw::none}); };
  CHECK_ELEMENTS(last_of(long_line), {1, 2, 3});
  CHECK_ELEMENTS(last_of(tw::max_pool(long_line, {.size = 2})), {3, 3, 2});
}
#endif

TEST_CASE("stack", "[layers]") {
  const auto x = test::make<float>({1, 2, 3});
  CHECK_ELEMENTS(tw::stack(0, x, x + x), {1, 2, 3, 2, 4, 6});
  CHECK_ELEMENTS(tw::stack(-1, x, x + x), {1, 2, 2, 4, 3, 6});
  CHECK_ELEMENTS(tw::stack(0, tw::pad(x, 0, 0, 5), tw::pad(x, 0, 5, 0)),
                 {1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3});
  const auto rows = tw::reshape(test::make<float>({1, 2, 3, 4}), {2, 2});
  CHECK_ELEMENTS(tw::stack(1, rows, tw::transpose(rows), rows), {1, 2, 1, 3, 1, 2, 3, 4, 2, 4, 3, 4});
  CHECK(test::shape_of(tw::stack(1, x)) == test::longs{3, 1});
  CHECK_ELEMENTS(tw::stack(0, tw::slice(x, 2), tw::slice(x, 0)), {3, 1});
  CHECK_FAILS(tw::shape_error, "shapes [3] and [1]", tw::stack(0, x, test::make<float>({1})));
  CHECK_FAILS(tw::shape_error, "axis 2", tw::stack(2, x));
}

TEMPLATE_TEST_CASE("pooling on random layouts", "[layers]", std::uint8_t, tw::float16, float) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(200); ++round) {
    const bool last = round % 2 == 0;
    const test::random_view<TestType, 5> x(random, random_image_shape(random, last));
    tw::pool_options<3> options{
        .stride = 1, .ceil_mode = round % 4 < 2, .layout = last ? tw::channels_last : tw::channels_first};
    array greatest{test::shape_of(x.view), in_double(x.values)};
    array mean = greatest;
    for (std::size_t i = 0; i < 3; ++i) {
      const std::size_t axis = i + (last ? 1 : 2);
      const std::int64_t n = mean.shape[axis];
      const bool is_global = round % 7 == 0;
      const std::int64_t size = is_global ? n : std::min(n + 1, test::one_of(random, {1, 2, 2, 3, 3, 5, 9, 40}));
      const std::int64_t stride = test::one_of(random, {1, 2, 2, 3, size, size});
      const std::int64_t padding = is_global ? 0 : std::max(size - n, test::random_below(random, size / 2 + 1));
      options.size.values[i] = size;
      options.stride.each.values[i] = stride;
      options.padding.values[i] = padding;
      std::int64_t extent = (n + 2 * padding - size + (options.ceil_mode ? stride - 1 : 0)) / stride + 1;
      if ((extent - 1) * stride >= n + padding) --extent;
      const auto begin = [&](std::int64_t k) { return std::max<std::int64_t>(k * stride - padding, 0); };
      const auto end = [&](std::int64_t k) { return std::min(k * stride - padding + size, n); };
      greatest = greatest.along(axis, extent, [&](const double* line, std::int64_t k) {
        return *std::max_element(line + begin(k), line + end(k));
      });
      mean = mean.along(axis, extent, [&](const double* line, std::int64_t k) {
        return std::accumulate(line + begin(k), line + end(k), 0.0) /
               static_cast<double>(std::min(size, n + 2 * padding - k * stride));
      });
    }
    INFO("round " << round << ", " << describe(x.place));
    check_near(tw::max_pool(x.view, options), greatest);
    if constexpr (tw::detail::floating<TestType>) check_near(tw::avg_pool(x.view, options), mean, rounding<TestType>);
  }
}

TEST_CASE("pooling at the edges, and its errors", "[layers]") {
  CHECK_ELEMENTS(tw::max_pool(line_of<float>({-5, -2, -7, -4, quiet_nan, -3}), {.size = 3, .stride = 2, .padding = 1}),
                 {-2, -2, quiet_nan});
  CHECK_ELEMENTS(tw::max_pool(line_of({-inf, -inf, quiet_nan, 1.0F}), {.size = 2, .padding = 1}), {-inf, quiet_nan, 1});
  const auto x = line_of<float>({6, 12, 18, 24});
  CHECK_ELEMENTS(tw::avg_pool(x, {.size = 3, .stride = 2, .padding = 1, .ceil_mode = true}), {6, 18, 12});
  CHECK_ELEMENTS(tw::avg_pool(x + x, {.size = 2}), {18, 42});
  CHECK_ELEMENTS(tw::max_pool(line_of<float>({1, 2, 3}), {.size = 2, .stride = 2, .padding = 1, .ceil_mode = true}),
                 {1, 3});
  CHECK_ELEMENTS(tw::max_pool(x, {.size = 1LL << 40, .stride = 3, .padding = 1LL << 39}), {24, 24});
  CHECK(test::shape_of(tw::max_pool(tw::empty<float>({0, 2, 5}, device), {.size = 2})) == test::longs{0, 2, 2});

  CHECK_FAILS(tw::shape_error, "the size is 0", tw::max_pool(x, {}));
  CHECK_FAILS(tw::shape_error, "the stride 0", tw::max_pool(x, {.size = 2, .stride = 0}));
  CHECK_FAILS(tw::shape_error, "half of the size", tw::avg_pool(x, {.size = 3, .padding = 2}));
  CHECK_FAILS(tw::shape_error, "does not fit", tw::avg_pool(x, {.size = 5}));
}

TEMPLATE_TEST_CASE("resizing on random layouts", "[layers]", tw::float16, float, double) {
  using real = tw::detail::compute_t<TestType>;
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(80); ++round) {
    const bool last = round % 2 == 0;
    const test::random_view<TestType, 5> x(random, random_image_shape(random, last));
    std::array<std::int64_t, 3> sizes{};
    array nearest{test::shape_of(x.view), in_double(x.values)};
    array linear = nearest;
    for (std::size_t i = 0; i < 3; ++i) {
      const std::size_t axis = i + (last ? 1 : 2);
      const std::int64_t n = linear.shape[axis];
      sizes[i] =
          test::one_of(random, {n, 2 * n, 1 + test::random_below(random, n), 1 + test::random_below(random, 3 * n)});
      nearest = nearest.along(axis, sizes[i], [&](const double* line, std::int64_t k) {
        const float scale = static_cast<float>(n) / static_cast<float>(sizes[i]);
        return line[std::min(static_cast<std::int64_t>(static_cast<float>(k) * scale), n - 1)];
      });
      linear = linear.along(axis, sizes[i], [&](const double* line, std::int64_t k) {
        const real scale = static_cast<real>(n) / static_cast<real>(sizes[i]);
        const auto scaled = static_cast<real>(double{scale} * (static_cast<double>(k) + 0.5));  // rounded once
        const double place = std::max(scaled - real{0.5}, real{0});
        const auto low = static_cast<std::int64_t>(place);
        return std::lerp(line[low], line[std::min(low + 1, n - 1)], place - static_cast<double>(low));
      });
    }
    INFO("round " << round << ", " << describe(x.place));
    const auto layout = last ? tw::channels_last : tw::channels_first;
    check_near(tw::resize(x.view, sizes, tw::nearest, layout), nearest);
    check_near(tw::resize(x.view, sizes, tw::linear, layout), linear, std::max(rounding<TestType>, 1e-10));
  }
}

TEST_CASE("resizing follows PyTorch's rounding, and its errors", "[layers]") {
  const auto x = tw::reshape(tw::arange<float>(26, device), {1, 1, 26});
  CHECK(tw::to_vector(tw::resize(x, {22}, tw::nearest))[11] == 12);
  CHECK_ELEMENTS(tw::resize(line_of<float>({0, 4}), {4}, tw::linear), {0, 1, 3, 4});
  CHECK_ELEMENTS(tw::resize(line_of({inf, 1.0F}), {2}, tw::linear), {inf, 1});
  CHECK(tw::eval(tw::resize(x, {0}, tw::linear)).size() == 0);
  CHECK_FAILS(tw::shape_error, "sizes [-1]", tw::resize(x, {-1}, tw::nearest));
  CHECK_FAILS(tw::shape_error, "stays empty", tw::resize(tw::empty<float>({1, 1, 0}, device), {2}, tw::linear));
  CHECK_FAILS(tw::shape_error, "too large", tw::resize(x, {1LL << 62}, tw::linear));
}
