#pragma once

#include <cstdint>
#include <utility>

#include "tenweld/ops/conv/options.hpp"
#include "tenweld/tensor/storage.hpp"
#include "tenweld/tensor/view.hpp"

namespace tenweld::inline v1 {

/// What `pack_weights` returns: a copy of the weights, and their form for this device's kernels. It never changes, so
/// copies share their memory.
template <class T, int Dims, device_tag Device = cpu>
class packed_weights {
 public:
  using value_type = T;
  using device_type = Device;
  static constexpr int rank = Dims + 2;

  /// Has no weights, and fits no convolution.
  packed_weights() = default;

  packed_weights(view<const T, rank, Device> plain, detail::storage_ptr<Device> packed,
                 const conv_options<Dims>& options)
      : plain_(std::move(plain)), packed_(std::move(packed)), options_(options) {}

  packed_weights(const packed_weights&) = default;
  ~packed_weights() = default;

  packed_weights& operator=(packed_weights other) noexcept {
    plain_.rebind(other.plain_);
    packed_ = std::move(other.packed_);
    options_ = other.options_;
    return *this;
  }

  [[nodiscard]] const shape_t<rank>& shape() const noexcept { return plain_.shape(); }
  [[nodiscard]] const Device& device() const noexcept { return plain_.device(); }
  /// The weights as they were given.
  [[nodiscard]] const view<const T, rank, Device>& plain() const noexcept { return plain_; }
  [[nodiscard]] const conv_options<Dims>& options() const noexcept { return options_; }
  /// Null where the kernels read the plain form.
  [[nodiscard]] const detail::storage_ptr<Device>& packed() const noexcept { return packed_; }

 private:
  view<const T, rank, Device> plain_;
  detail::storage_ptr<Device> packed_;
  conv_options<Dims> options_;
};

}  // namespace tenweld::inline v1
