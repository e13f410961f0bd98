// The layers of a neural network but its convolutions and products, and the lazy reductions that they are made of.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/conv/options.hpp"
#include "tenweld/ops/layers/remap.hpp"
#include "tenweld/ops/layers/spatial.hpp"
#include "tenweld/ops/layers/stack.hpp"
#include "tenweld/ops/random/random.hpp"
#include "tenweld/ops/reduce/normalize.hpp"

namespace tenweld::inline v1 {

template <int Dims>
struct pool_options {
  static_assert(Dims >= 1 && Dims <= 3, "tenweld: pooling has 1, 2 or 3 spatial axes, so x has rank 3, 4 or 5.");

  per_axis<Dims> size = 0;                ///< must be given
  optional_per_axis<Dims> stride = none;  ///< the size, if none
  per_axis<Dims> padding = 0;             ///< at both ends, and at most half of the size
  bool ceil_mode = false;                 ///< keeps a last window that is not whole, unless it starts in the padding
  conv_layout layout = channels_first;
};

struct nearest_t {
  explicit nearest_t() = default;
};
struct linear_t {
  explicit linear_t() = default;
};
inline constexpr nearest_t nearest{};
inline constexpr linear_t linear{};

inline namespace TENWELD_CONFIG {
namespace impl {

template <int Dims>
pool_request request_of(const pool_options<Dims>& options) {
  return {options.size.values, (options.stride.given ? options.stride.each : options.size).values,
          options.padding.values, options.ceil_mode, options.layout == channels_last};
}

}  // namespace impl

/// The greatest element of each window, as in PyTorch. A NaN wins, and padding never does.
/// Throws shape_error for options out of range, or a window that does not fit.
template <tensor_like X>
[[nodiscard]] auto max_pool(const X& x, const pool_options<X::rank - 2>& options) {
  return impl::pooled<impl::max_pooling>("max_pool", x, impl::request_of(options));
}

/// The mean of each window, in which padding counts as zeros. Throws as `max_pool` does.
template <tensor_like X>
[[nodiscard]] auto avg_pool(const X& x, const pool_options<X::rank - 2>& options) {
  return impl::pooled<impl::average_pooling>("avg_pool", x, impl::request_of(options));
}

/// PyTorch's `interpolate`, to a size for each spatial axis. Lazy.
/// Throws shape_error for a negative size, or one that an empty axis cannot give.
template <tensor_like X>
[[nodiscard]] auto resize(const X& x, const detail::exact_list<impl::spatial_rank<X>>& sizes, nearest_t /*mode*/,
                          conv_layout layout = channels_first) {
  return impl::resized_by_nearest(x, sizes.values, layout == channels_last);
}
template <tensor_like X>
[[nodiscard]] auto resize(const X& x, const detail::exact_list<impl::spatial_rank<X>>& sizes, linear_t /*mode*/,
                          conv_layout layout = channels_first) {
  return impl::resized_linearly(x, sizes.values, layout == channels_last);
}

/// `layer_norm` over each sample's `groups` groups of consecutive channels, and all of their positions. Lazy.
/// Throws shape_error unless `groups` is positive and divides the channels.
template <tensor_like X>
[[nodiscard]] auto group_norm(const X& x, detail::list_entry groups, double eps, conv_layout layout = channels_first) {
  return impl::standardized_groups(x, layout == channels_first ? 1 : X::rank - 1, groups.value, eps);
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
