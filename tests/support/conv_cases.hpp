// The convolutions that the tests try: small copies of real layers, and seeded random ones.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "support/conv_reference.hpp"
#include "support/tensors.hpp"

namespace test {

/// Each in both layouts, with dense operands.
inline std::vector<conv_case> layer_cases() {
  const auto plane = [](std::int64_t height, case_axis width) {
    case_axis rows = width;
    rows.in = height;
    return std::array<case_axis, 3>{case_axis{}, rows, width};
  };
  const std::vector<conv_case> layers = {
      {2, 2, 1, 100, 3, plane(20, {36, 3, 1})},
      {2, 3, 1, 128, 64, plane(8, {8, 4, 2, 1, 1})},
      {2, 2, 1, 64, 3, plane(32, {32, 4, 2, 1, 1})},
      {2, 2, 1, 256, 128, plane(12, {16, 2, 2})},
      {2, 3, 1, 64, 256, plane(14, {14, 2, 2})},
      {2, 1, 1, 128, 64, plane(16, {24, 3, 2, 1, 1, 1})},
      {2, 1, 1, 21, 21, plane(9, {16, 16, 8, 4, 4})},
      {2, 2, 64, 1, 1, plane(16, {40, 4, 2, 1, 1})},
      {2, 1, 1, 56, 1, plane(30, {70, 9, 3, 4, 4, 2})},
      {2, 2, 1, 130, 100, plane(13, {11, 1, 1})},
      {2, 1, 1, 3, 64, plane(24, {40, 3, 1, 1, 1})},
      {1, 2, 1, 64, 32, {case_axis{}, case_axis{}, case_axis{320, 16, 8, 4, 4}}},
      {1, 1, 1, 8, 2, {case_axis{}, case_axis{}, case_axis{20000, 5, 2, 2, 1}}},
      {3, 2, 1, 64, 32, {case_axis{4, 2, 2}, case_axis{6, 2, 2}, case_axis{16, 2, 2}}},
      {2, 12, 1, 100, 64, plane(1, {1, 4, 1})},
  };
  std::vector<conv_case> cases;
  // Every seventh makes a thin, a depthwise and a wide one.
  for (std::size_t i = 0; i < layers.size(); i += thinning == 1 ? 1 : 7) {
    conv_case c = layers[i];
    cases.push_back(c);
    c.layout = tw::channels_last;
    cases.push_back(c);
  }
  return cases;
}

/// Dense ones of stride 1, in whole vecs along their rows or their channels.
inline std::vector<conv_case> thin_cases() {
  return {{1, 2, 1, 40, 36, {case_axis{}, case_axis{}, case_axis{300, 7, 1, 9, 9, 0, 3}}},
          {1, 1, 3, 150, 12, {case_axis{}, case_axis{}, case_axis{132, 4, 1, 1, 2}}},
          {2, 2, 1, 24, 70, {case_axis{}, case_axis{11, 3, 1, 2, 0, 0, 2}, case_axis{20, 5}}},
          {2, 1, 1, 64, 130, {case_axis{}, case_axis{6}, case_axis{72, 3, 1, 5, 1}}},
          {3, 1, 2, 20, 17, {case_axis{4, 2, 1, 1, 0, 0, 2}, case_axis{5, 3, 1, 1, 1}, case_axis{8}}},
          {1, 2, 1, 40, 56, {case_axis{}, case_axis{}, case_axis{301, 7, 1, 9, 2, 0, 3}}, tw::channels_last},
          {2, 2, 3, 8, 16, {case_axis{}, case_axis{9, 3, 1, 1, 1}, case_axis{7, 3, 1, 1, 1}}, tw::channels_last},
          {3, 1, 1, 136, 72, {case_axis{3, 2}, case_axis{5}, case_axis{21, 2, 1, 1}}, tw::channels_last}};
}

/// Depthwise layers in which at most two taps of an axis reach an output, in both layouts, dense and not.
inline std::vector<conv_case> upsampling_cases() {
  const auto plane = [](case_axis rows, case_axis columns) { return std::array{case_axis{}, rows, columns}; };
  std::vector<conv_case> cases = {{2, 2, 8, 1, 1, plane({53, 4, 2, 1, 1}, {10, 4, 2, 1, 1})},
                                  {2, 1, 4, 1, 3, plane({7, 3, 2, 1, 1}, {6, 3, 2, 1, 1, 1})},
                                  {2, 3, 12, 1, 1, plane({9, 2, 1}, {7, 2, 1})},
                                  {2, 1, 8, 1, 1, plane({5, 2, 3}, {3, 2, 5})},
                                  {2, 2, 2, 1, 2, plane({4, 16, 8, 4, 4}, {3, 16, 8, 4, 4})},
                                  {2, 1, 20, 1, 1, plane({6, 5, 3, 7, 0, 2}, {5, 6, 3, 0, 2})},
                                  {2, 1, 4, 1, 1, plane({1, 4, 2}, {1, 4, 2})}};
  for (std::size_t i = 0, count = cases.size(); i < count; ++i) {
    cases.push_back(cases[i]);
    cases.back().layout = tw::channels_last;
    cases.push_back(cases[i % 2 == 0 ? i : cases.size() - 1]);
    cases.back().dense = false;
  }
  return cases;
}

/// Long strides, long depthwise kernels, small groups and negative padding, in both layouts.
inline std::vector<conv_case> unusual_cases() {
  const auto line = [](const case_axis& axis) { return std::array{case_axis{}, case_axis{}, axis}; };
  const auto plane = [](const case_axis& axis) { return std::array{case_axis{}, axis, axis}; };
  const std::vector<conv_case> layers = {
      {1, 2, 1, 66, 1, line({30, 256, 80})},           {1, 1, 1, 5, 3, line({40, 300, 70, 150, 11, 2})},
      {1, 2, 40, 1, 1, line({150, 31, 1, 15, 15})},    {2, 2, 5, 8, 8, plane({13, 3, 1, 1, 1})},
      {2, 1, 9, 4, 4, plane({10, 3, 2, 1, 1, 1})},     {2, 1, 3, 16, 16, plane({9, 3, 1, 2, 2, 0, 2})},
      {2, 1, 36, 1, 1, plane({19, 5, 2, 3, 0, 0, 3})}, {2, 2, 8, 1, 1, plane({6, 4, 2, -3, -2})},
      {2, 1, 1, 40, 2, plane({7, 3, 2, 1, -5})},       {2, 1, 1, 32, 24, plane({5, 3, 3, -7, 1, 1, 2})}};
  std::vector<conv_case> cases;
  for (std::size_t i = 0; i < layers.size(); i += thinning == 1 ? 1 : 7) {
    cases.insert(cases.end(), 2, layers[i]);
    cases.back().layout = tw::channels_last;
  }
  return cases;
}

inline void draw_channels(random_engine& random, conv_case& c) {
  const auto thin = [&] { return one_of(random, {1, 2, 3, 3, 4, 5, 8, 21}); };
  const auto aligned = [&] { return one_of(random, {16, 32, 64, 64, 128, 256}); };
  const auto wide = [&] { return one_of(random, {17, 24, 40, 64, 100, 128, 130}); };
  const std::int64_t kind = random_below(random, 8);
  c.in_channels = kind == 0 ? 1 : kind <= 2 ? thin() : kind <= 4 ? aligned() : wide();
  c.out_channels = kind == 0                ? one_of(random, {1, 1, 1, 2, 3})
                   : kind == 1 || kind >= 6 ? thin()
                   : kind == 3 || kind == 4 ? aligned()
                                            : wide();
  c.groups = kind == 0 ? one_of(random, {2, 3, 8, 21, 64, 100, 130}) : one_of(random, {1, 1, 1, 1, 2, 3});
}

inline case_axis draw_axis(random_engine& random, std::size_t dims) {
  case_axis axis;
  axis.in = dims == 1 ? one_of(random, {1, 7, 64, 130, 1000}) : one_of(random, {1, 2, 3, 5, 8, 14, 16, 33, 70});
  axis.kernel = one_of(random, {1, 2, 2, 3, 3, 4, 4, 5, 7});
  axis.stride = one_of(random, {1, 1, 2, 2, 2, 3, 4, 6});
  axis.dilation = one_of(random, {1, 1, 1, 1, 2, 3, 4});
  if (dims < 3 && random_below(random, 16) == 0) axis = {axis.in, 16, 8};
  return axis;
}

inline void draw_padding(random_engine& random, const conv_case& c, case_axis& axis) {
  if (c.rule != tw::valid) {
    const std::int64_t wanted = axis.in * axis.stride - (c.states_size ? random_below(random, axis.stride) : 0);
    const std::int64_t crop = std::max<std::int64_t>(axis.uncropped() - wanted, 0);
    axis.pad_begin = c.rule == tw::same ? crop / 2 : (crop + 1) / 2;
    axis.pad_end = axis.uncropped() - wanted - axis.pad_begin;
    return;
  }
  if (random_below(random, 4) == 0) return;
  const std::int64_t most = axis.kernel * axis.dilation + 1;
  axis.pad_begin = random_below(random, std::min(most, axis.uncropped()));
  axis.pad_end = random_below(random, std::min(most, axis.uncropped() - axis.pad_begin));
  if (random_below(random, 12) == 0) axis.pad_begin = -random_below(random, 9);
  axis.output_padding = random_below(random, std::max(axis.stride, axis.dilation));
}

inline conv_case random_case(random_engine& random) {
  conv_case c;
  c.dims = static_cast<std::size_t>(one_of(random, {1, 2, 2, 2, 3}));
  c.layout = random_below(random, 2) == 0 ? tw::channels_first : tw::channels_last;
  c.rule = std::array{tw::valid, tw::valid, tw::same, tw::same_lower}[random() % 4];
  c.states_size = random_below(random, 4) == 0;
  c.dense = random_below(random, 2) == 0;
  draw_channels(random, c);
  // Only the lengths are drawn again, so that wide layers are as likely as thin ones.
  while (true) {
    c.batch = one_of(random, {1, 1, 2, 3, 5});
    for (std::size_t axis = 3 - c.dims; axis < 3; ++axis) {
      c.axes[axis] = draw_axis(random, c.dims);
      draw_padding(random, c, c.axes[axis]);
    }
    const std::int64_t products = count_of(c.x_shape()) / (c.groups * c.in_channels) * count_of(c.w_shape());
    const std::int64_t elements = count_of(c.x_shape()) + count_of(c.w_shape()) + count_of(c.y_shape());
    if (products <= 16'000'000 && elements <= 150'000 + 2 * c.groups * c.in_channels * c.out_channels) return c;
  }
}

inline std::vector<conv_case> conv_cases(std::uint64_t seed, int random_count) {
  random_engine random(seed);
  std::vector<conv_case> cases = layer_cases();
  for (const conv_case& c : upsampling_cases()) cases.push_back(c);
  for (const conv_case& c : unusual_cases()) cases.push_back(c);
  for (int i = 0; i < rounds(random_count); ++i) cases.push_back(random_case(random));
  return cases;
}

/// `conv` does not take its options then.
inline bool states_negative_padding(const conv_case& c) {
  return c.rule == tw::valid &&
         std::ranges::any_of(c.axes, [](const case_axis& axis) { return axis.pad_begin < 0 || axis.pad_end < 0; });
}

inline std::string describe(const conv_case& c) {
  std::ostringstream text;
  text << c.batch << " x " << c.groups << " groups of " << c.in_channels << ">" << c.out_channels
       << (c.layout == tw::channels_first ? ", channels first" : ", channels last") << (c.dense ? "" : ", strided");
  for (std::size_t i = 3 - c.dims; i < 3; ++i) {
    const case_axis& axis = c.axes[i];
    text << "; " << axis.in << ">" << axis.out() << " kernel " << axis.kernel << " stride " << axis.stride
         << " dilation " << axis.dilation << " pad " << axis.pad_begin;
  }
  return text.str();
}

/// From -3 to 3. Every type holds them, and float holds every partial sum, so any order of adding gives one result.
inline reals small_integers(random_engine& random, const five& shape) {
  reals values(static_cast<std::size_t>(count_of(shape)));
  for (double& value : values) value = static_cast<double>(random_below(random, 7) - 3);
  return values;
}

/// Between -1 and 1, and exact in T.
template <class T>
reals random_reals(random_engine& random, const five& shape) {
  reals values(static_cast<std::size_t>(count_of(shape)));
  for (double& value : values) {
    const double drawn = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
    value = static_cast<double>(widened(static_cast<T>(static_cast<tw::detail::compute_t<T>>(drawn))));
  }
  return values;
}

}  // namespace test
