// The rows on which a pure functor is first called. See tensor/stand_in.hpp.
#pragma once

#include <cstdint>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/tensor/stand_in.hpp"
#include "tenweld/tensor/view.hpp"

namespace tenweld::inline v1 {

struct pure_t {
  explicit pure_t() = default;
};
/// The caller's word that a functor has no effect but its result, and that all it reads outlives the call.
inline constexpr pure_t pure{};

namespace detail {

/// A view whose reads are watched. It stands for others that lie `step` elements apart.
template <class View>
class stand_in {
 public:
  stand_in(const View& first, std::int64_t step)
      : row_(first.data(), first.shape(), first.strides(), first.device(),
             new_shared<stand_in_storage<device_t<View>>>(first.owner())),
        step_(step) {}

  [[nodiscard]] const View& row() const { return row_; }
  [[nodiscard]] row_steps::moving moving() const { return {row_.owner().get(), step_}; }

  /// Whether anything could have read the elements.
  [[nodiscard]] bool was_read() const { return row_.owner()->was_read(); }

 private:
  View row_;
  std::int64_t step_;
};

}  // namespace detail
}  // namespace tenweld::inline v1
