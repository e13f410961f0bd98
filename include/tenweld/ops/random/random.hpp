// Lazy random values. Each depends on the seed and its row-major position alone, in every release.
// A shape is a braced list or a std::array. All throw shape_error for a negative extent or a size that overflows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/random/cpu/draw.hpp"
#include "tenweld/ops/random/distributions.hpp"
#include "tenweld/ops/random/gpu/draw.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <template <class> class Distribution, class T, int Rank, class Device>
auto draw(const char* op, const shape_t<Rank>& shape, std::uint64_t seed, const Device& device) {
  using term = drawn<T, Distribution<T>>;
  check_shape(op, shape, sizeof(T));
  const auto* first = static_cast<const std::byte*>(address_of(term::first_position));
  const shape_t<Rank> strides = broadcast_strides<Rank>(shape, row_major_strides(shape));
  return expression<term, Rank, Device>({seed}, {{{nullptr, first, 1, strides, {true, 0, 0}}}}, shape, device);
}

}  // namespace impl

/// In [0, 1), with the same bits on every device.
template <detail::floating T, std::size_t Rank, device_tag Device = cpu>
[[nodiscard]] auto uniform(const std::array<std::int64_t, Rank>& shape, detail::integer auto seed,
                           const Device& device = {}) {
  return impl::draw<impl::uniform_distribution, T, Rank>("uniform", shape, static_cast<std::uint64_t>(seed), device);
}
template <detail::floating T, std::size_t Rank, device_tag Device = cpu>
[[nodiscard]] auto uniform(detail::braced_list<Rank> shape, detail::integer auto seed, const Device& device = {}) {
  return uniform<T>(detail::to_array(shape), seed, device);
}
template <detail::floating T, device_tag Device = cpu>
[[nodiscard]] auto uniform(detail::no_axes /*shape*/, detail::integer auto seed, const Device& device = {}) {
  return uniform<T>(shape_t<0>{}, seed, device);
}

/// Finite, with mean 0 and variance 1. Devices agree to a few ULP.
template <detail::floating T, std::size_t Rank, device_tag Device = cpu>
[[nodiscard]] auto normal(const std::array<std::int64_t, Rank>& shape, detail::integer auto seed,
                          const Device& device = {}) {
  return impl::draw<impl::normal_distribution, T, Rank>("normal", shape, static_cast<std::uint64_t>(seed), device);
}
template <detail::floating T, std::size_t Rank, device_tag Device = cpu>
[[nodiscard]] auto normal(detail::braced_list<Rank> shape, detail::integer auto seed, const Device& device = {}) {
  return normal<T>(detail::to_array(shape), seed, device);
}
template <detail::floating T, device_tag Device = cpu>
[[nodiscard]] auto normal(detail::no_axes /*shape*/, detail::integer auto seed, const Device& device = {}) {
  return normal<T>(shape_t<0>{}, seed, device);
}

template <class T, detail::integer Extent, class... Rest>
void uniform(Extent, const Rest&...) = delete;  // a shape goes in braces: uniform<T>({3}, seed)
template <class T, detail::integer Extent, class... Rest>
void normal(Extent, const Rest&...) = delete;  // a shape goes in braces: normal<T>({3}, seed)

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
