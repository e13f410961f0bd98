#pragma once

#include <concepts>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"

namespace tenweld::inline v1 {

/// A value on the host, with a read-only copy on each GPU that asks for it. Many threads may use one.
///
/// An allocator that it is asked with must outlive it.
template <element T, int Rank>
class mirrored {
 public:
  explicit mirrored(tensor<T, Rank>&& values) { state_->values.rebind(tensor<T, Rank>(std::move(values))); }

  /// Evaluates or copies `values`.
  template <tensor_like Source, class = impl::configuration>
  explicit mirrored(const Source& values) {
    update(values);
  }

  mirrored(const mirrored&) = delete;
  mirrored(mirrored&&) noexcept = default;
  mirrored& operator=(const mirrored&) = delete;
  mirrored& operator=(mirrored&&) noexcept = default;
  ~mirrored() = default;

  /// The value on that device and stream. The first call for a GPU copies it there, with that call's allocator, and
  /// waits; so do calls that come meanwhile. A copy that fails is not remembered.
  template <device_tag Device, class = impl::configuration>
  [[nodiscard]] view<const T, Rank, Device> on(const Device& device) const {
    const std::lock_guard guard(alive("mirrored::on").lock);
    if constexpr (std::same_as<Device, cpu>) {
      return retagged(state_->values, device);
    } else if constexpr (impl::can_compute<Device>()) {
      // The copy is over when `to` returns, so it is ready for every stream.
      for (const auto& copy : state_->copies) {
        if (copy.device().ordinal == device.ordinal) return retagged(copy, device);
      }
      return state_->copies.emplace_back(to(state_->values, device));
    }
  }

  /// Takes a new value, of any shape and from any device. Views that were handed out keep the old one.
  template <tensor_like Source, class = impl::configuration>
  void update(const Source& source) {
    constexpr bool same_rank = Source::rank == Rank;
    static_assert(same_rank, "tenweld: a mirrored value keeps its rank. Use reshape, squeeze or expand_dims.");
    if constexpr (same_rank) {
      alive("mirrored::update");
      auto fresh = impl::uninitialized<T, Rank>("mirrored::update", source.shape(), host_of(source.device()));
      copy(fresh, source);
      std::vector<view<const T, Rank, gpu>> stale;  // freed once the lock is released
      const std::lock_guard guard(state_->lock);
      state_->values.rebind(fresh);
      stale.swap(state_->copies);
    }
  }

 private:
  struct shared_state {
    std::mutex lock;
    view<const T, Rank> values;
    std::vector<view<const T, Rank, gpu>> copies;
  };

  static cpu host_of(const cpu& device) { return device; }
  static cpu host_of(const gpu& /*device*/) { return {}; }

  template <class Device>
  static view<const T, Rank, Device> retagged(const view<const T, Rank, Device>& x, const Device& device) {
    if (x.owner()) x.owner()->share_with(device);
    return {x.data(), x.shape(), x.strides(), device, x.owner()};
  }

  shared_state& alive(const char* op) const {
    if (!state_) detail::fail<state_error>(op, "this was moved from; assign another to it first");
    return *state_;
  }

  std::shared_ptr<shared_state> state_ = detail::new_shared<shared_state>();
};

template <tensor_like Source>
mirrored(const Source&) -> mirrored<value_t<Source>, Source::rank>;

}  // namespace tenweld::inline v1
