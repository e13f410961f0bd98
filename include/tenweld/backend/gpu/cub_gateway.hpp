// The one way in to CUB's device-wide algorithms. It includes no CUB header: the caller brings the one that it needs.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/runtime.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>

#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

template <class F>
concept two_phase_call = requires(F& f, void* storage, std::size_t& bytes) {
  { f(storage, bytes) } -> std::same_as<cudaError_t>;
};

/// The latest error of unrelated code that this thread had to clear.
inline thread_local cudaError_t earlier_error = cudaSuccess;

/// CUB and Thrust would report the thread's last error, whoever left it, as their own. Throws if it is fatal.
inline void set_aside_earlier_error(const char* op) {
  const cudaError_t stale = cudaGetLastError();
  if (is_fatal(stale)) check(op, "earlier work", stale);
  if (stale != cudaSuccess) earlier_error = stale;
}

inline namespace TENWELD_CONFIG_STREAM {

template <two_phase_call F>
void run_two_phase(const char* op, const gpu& device, F& f) {
  const device_scope scope(op, device);
  const auto run_phase = [&](const char* phase, void* storage, std::size_t& bytes) {
    set_aside_earlier_error(op);
    check(op, phase, f(storage, bytes));
  };
  std::size_t bytes = 0;
  run_phase("the size query", nullptr, bytes);
  // Never null, which would make the second call another query that silently does nothing.
  bytes = greater<std::size_t>(bytes, 1);
  const storage_ptr<gpu> temporary = allocate(device, bytes);
  run_phase("the call with its storage", temporary->data(), bytes);
}

}  // namespace TENWELD_CONFIG_STREAM
}  // namespace tenweld::inline v1::detail

#endif
