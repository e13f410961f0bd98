// Runs the caller's own CUB calls safely. Needs nvcc.
#pragma once

#include "tenweld/backend/gpu/cub_gateway.hpp"

#if TENWELD_HAS_CUDA

#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG {

/// Runs a two-phase CUB call `f(void* storage, std::size_t& bytes) -> cudaError_t`: once to ask for the size, and once
/// with storage from the device's allocator. `f` must queue its work on `device.stream`. Does not wait.
/// Throws out_of_memory or device_error. An error left behind by unrelated code does not fail it.
template <detail::two_phase_call F>
void with_temp_storage(const gpu& device, F&& f) {  // NOLINT(cppcoreguidelines-missing-std-forward): called twice
  detail::run_two_phase("with_temp_storage", device, f);
}

/// Returns and forgets the latest error of unrelated code that tenweld had to clear on this thread before calling CUB.
inline cudaError_t take_earlier_error() { return std::exchange(detail::earlier_error, cudaSuccess); }

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG

#endif
