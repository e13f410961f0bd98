// Ops on the devices themselves.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/base/device.hpp"
#include "tenweld/base/tracing.hpp"
#include "tenweld/tensor/tensor.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {

/// How many GPUs the program can use: 0 without a driver, or if nvcc compiled no part of it.
inline int gpu_count() { return detail::gpu_counter != nullptr ? detail::gpu_counter() : 0; }

/// Waits for the work queued on the device's stream, and throws any error that it met.
template <device_tag Device>
void synchronize(const Device& device) {
  const detail::traced_op trace("synchronize");
  if constexpr (impl::can_compute<Device>()) detail::wait_for("synchronize", device);
}

/// Hands the memory that is kept for reuse back to the system. Waits for the device's stream.
template <device_tag Device>
void trim(const Device& device) {
  if constexpr (impl::can_compute<Device>()) detail::release_cached_memory(device);
}

/// A view of the same memory for another stream or thread count, ordered after the work queued so far. The storage is
/// not reused until both streams are done with it. Throws state_error for another ordinal.
template <stored X, device_tag Device>
view_t<X> on(X&& x, const Device& device) {
  constexpr bool same_memory = std::same_as<device_t<X>, Device>;
  static_assert(same_memory, "tenweld: on() cannot cross between cpu and gpu. Copy with to(x, device).");
  if constexpr (same_memory && impl::can_compute<Device>()) {
    if constexpr (std::same_as<Device, gpu>) {
      detail::common_device("on", x.device(), gpu{device.ordinal, x.device().stream});
    }
    detail::order_after("on", device, x.device());
    if (x.owner()) x.owner()->share_with(device);
    return {x.data(), x.shape(), x.strides(), device, x.owner()};
  } else {
    return x;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
