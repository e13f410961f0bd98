// Random shapes and strides, and the plain way to walk them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "support/tensors.hpp"

namespace test {

/// Of about `most` elements at most, with extents near the kernels' thresholds.
template <std::size_t Rank>
std::array<std::int64_t, Rank> random_shape(random_engine& random, std::int64_t most) {
  std::array<std::int64_t, Rank> shape{};
  for (std::int64_t& extent : shape) {
    extent = one_of(random, {1, 1, 2, 3, 4, 5, 7, 8, 16, 17, 31, 33, 64, 65, 127, 128, 130, 257, 1000, 4097, 40000});
    if (Rank > 5) extent = 1 + extent % 5;
    if (extent > most) extent = 1 + random_below(random, most);
    most /= extent;
  }
  std::shuffle(shape.begin(), shape.end(), random);
  return shape;
}

/// The place of each element, in row-major order.
[[gnu::noinline]] inline std::vector<std::size_t> places_in(tw::detail::int_list shape, tw::detail::int_list strides,
                                                            std::int64_t offset) {
  std::vector<std::size_t> places(static_cast<std::size_t>(tw::detail::element_count(shape)),
                                  static_cast<std::size_t>(offset));
  std::size_t known = places.empty() ? 0 : 1;
  // Each axis repeats the places of those inside it, a stride further each time.
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const std::size_t inner = known;
    known *= static_cast<std::size_t>(shape[axis]);
    for (std::size_t i = inner; i < known; ++i) places[i] = places[i - inner] + static_cast<std::size_t>(strides[axis]);
  }
  return places;
}

/// A view's place in a flat buffer.
template <std::size_t Rank>
struct layout {
  std::array<std::int64_t, Rank> shape{};
  std::array<std::int64_t, Rank> strides{};
  std::int64_t offset = 0;
  std::int64_t end = 0;  ///< one past the highest element, so that a buffer this long shows a stray access

  /// Dense a third of the time; otherwise permuted, padded, stepped, reversed or, if it `may_repeat`, broadcast.
  layout(random_engine& random, const std::array<std::int64_t, Rank>& extents, bool may_repeat) : shape(extents) {
    const auto chance = [&](std::int64_t one_in) { return random_below(random, one_in) == 0; };
    const bool plain = chance(3);
    std::array<std::size_t, Rank> order{};
    std::iota(order.rbegin(), order.rend(), std::size_t{0});
    if (!plain && chance(2)) std::shuffle(order.begin(), order.end(), random);
    offset = chance(2) ? 0 : random_below(random, 17);
    end = offset + 1;
    std::int64_t stride = !plain && chance(5) ? one_of(random, {2, 3}) : 1;
    for (const std::size_t axis : order) {
      if (!plain && may_repeat && chance(4)) continue;
      const bool reversed = !plain && chance(8);
      strides[axis] = reversed ? -stride : stride;
      offset += reversed ? stride * (shape[axis] - 1) : 0;
      end += stride * (shape[axis] - 1);
      stride = stride * shape[axis] + (!plain && chance(3) ? one_of(random, {1, 3, 16}) : 0);
    }
  }

  template <class T>
  auto over(tw::tensor<T, 1, device>& buffer) const {
    return tw::wrap(buffer.data() + offset, shape, strides, buffer.device());
  }

  [[nodiscard]] std::vector<std::size_t> places() const { return places_in(shape, strides, offset); }
};

/// Whole numbers in [0, bound), which every type holds exactly up to 100.
template <class T>
[[gnu::noinline]] std::vector<T> random_values(random_engine& random, std::int64_t count, std::int64_t bound = 100) {
  std::vector<T> values(static_cast<std::size_t>(count));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<T>(static_cast<float>(random_below(random, bound)));
  }
  return values;
}

/// A randomly laid out view of random values, with those values in row-major order.
template <class T, std::size_t Rank>
struct random_view {
  layout<Rank> place;
  std::vector<T> memory;
  tw::tensor<T, 1, device> buffer;
  tw::view<T, Rank, device> view;
  std::vector<T> values;

  [[gnu::noinline]] random_view(random_engine& random, const std::array<std::int64_t, Rank>& shape,
                                std::int64_t bound = 100)
      : place(random, shape, true),
        memory(random_values<T>(random, place.end, bound)),
        buffer(upload(memory)),
        view(place.over(buffer)) {
    const std::vector<std::size_t> places = place.places();
    values.resize(places.size());
    for (std::size_t i = 0; i < places.size(); ++i) values[i] = memory[places[i]];
  }
};

inline std::string describe_layout(tw::detail::int_list shape, tw::detail::int_list strides, std::int64_t offset) {
  return tw::detail::message("layout", {shape, " strides ", strides, " offset ", offset}).text();
}

template <std::size_t Rank>
std::string describe(const layout<Rank>& place) {
  return describe_layout(place.shape, place.strides, place.offset);
}

}  // namespace test
