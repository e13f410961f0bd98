#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "tenweld/ops/conv/options.hpp"
#include "tenweld/ops/conv/weight_forms.hpp"
#include "tenweld/tensor/view.hpp"

namespace tenweld::inline v1 {

/// What `pack_weights` returns: a copy of the weights, and their forms for this device's kernels. It never changes, so
/// copies share their memory.
template <class T, int Dims, device_tag Device = cpu>
class packed_weights {
 public:
  using value_type = T;
  using device_type = Device;
  static constexpr int rank = Dims + 2;

  /// Has no weights, and fits no convolution.
  packed_weights() = default;

  packed_weights(view<const T, rank, Device> plain, std::shared_ptr<detail::weight_forms<Device>> forms,
                 const conv_options<Dims>& options)
      : plain_(std::move(plain)), forms_(std::move(forms)), options_(options) {}

  packed_weights(const packed_weights&) = default;
  ~packed_weights() = default;

  packed_weights& operator=(packed_weights other) noexcept {
    plain_.rebind(other.plain_);
    forms_ = std::move(other.forms_);
    options_ = other.options_;
    return *this;
  }

  [[nodiscard]] const shape_t<rank>& shape() const noexcept { return plain_.shape(); }
  [[nodiscard]] const Device& device() const noexcept { return plain_.device(); }
  /// The weights as they were given.
  [[nodiscard]] const view<const T, rank, Device>& plain() const noexcept { return plain_; }
  [[nodiscard]] const conv_options<Dims>& options() const noexcept { return options_; }
  /// Null if there are no weights.
  [[nodiscard]] const std::shared_ptr<detail::weight_forms<Device>>& forms() const noexcept { return forms_; }

 private:
  view<const T, rank, Device> plain_;
  std::shared_ptr<detail::weight_forms<Device>> forms_;
  conv_options<Dims> options_;
};

}  // namespace tenweld::inline v1
