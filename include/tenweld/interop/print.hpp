// Prints tensors, views and expressions as NumPy's print does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <utility>

#include "tenweld/interop/print/brackets.hpp"
#include "tenweld/interop/print/cells.hpp"
#include "tenweld/tensor.hpp"

namespace tenweld::inline v1 {

/// As in numpy.set_printoptions.
struct print_options {
  int precision = 8;              ///< the most digits after a point, from 0 to 100
  std::int64_t threshold = 1000;  ///< with more elements than this, the middle of each long axis is left out
  int edge_items = 3;             ///< what is then shown of each end; at least 1
  int line_width = 75;
};

/// The fewest digits that tell the value from its neighbours.
template <class Format>
std::ostream& operator<<(std::ostream& stream, short_float<Format> value) {
  return stream << detail::text::scalar_text(value);
}

inline namespace TENWELD_CONFIG {
namespace impl {

/// The elements that are shown, on the host. Only they are computed and copied, a corner at a time.
template <tensor_like X, std::size_t... Axes>
auto shown_elements(const X& x, const print_options& options, std::index_sequence<Axes...> /*all*/) {
  const std::int64_t edge = options.edge_items;
  const bool is_long = x.size() > options.threshold;
  const unsigned cut_axes = ((is_long && x.shape()[Axes] > 2 * edge ? 1U << Axes : 0U) | ...);
  auto shown = empty<value_t<X>>(shape_t<X::rank>{((cut_axes >> Axes & 1) != 0 ? 2 * edge : x.shape()[Axes])...});
  for (unsigned corner = 0; corner <= cut_axes; ++corner) {
    if ((corner & ~cut_axes) != 0) continue;
    const auto part = [&](std::size_t axis) {
      return (cut_axes >> axis & 1) == 0 ? range{} : (corner >> axis & 1) == 0 ? range{0, edge} : range{-edge, none};
    };
    copy(slice(shown, part(Axes)...), slice(x, part(Axes)...));
  }
  return shown;
}

}  // namespace impl

/// Waits for the GPU. Throws shape_error for an option out of its range.
template <tensor_like X>
std::string to_string(const X& x, const print_options& options = {}) {
  if (options.precision < 0 || options.precision > detail::text::most_places || options.edge_items < 1) {
    detail::fail<shape_error>("to_string", "precision is ", options.precision, " and edge_items ", options.edge_items,
                              "; the first must be 0 to ", detail::text::most_places, ", and the second at least 1");
  }
  if constexpr (X::rank == 0) {
    return detail::text::scalar_text(item(x));
  } else {
    if (x.size() == 0) return "[]";
    const auto shown = impl::shown_elements(x, options, std::make_index_sequence<std::size_t{X::rank}>{});
    const auto cells =
        detail::text::aligned_cells(shown.data(), static_cast<std::size_t>(shown.size()), options.precision);
    return detail::text::bracket_writer(cells.data(), shown.shape(), x.shape(), options.line_width).write();
  }
}

/// Writes `to_string(x)`.
template <tensor_like X>
std::ostream& operator<<(std::ostream& stream, const X& x) {
  return stream << tenweld::to_string(x);
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
