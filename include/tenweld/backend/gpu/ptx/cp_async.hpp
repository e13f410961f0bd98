// Asynchronous copies to shared memory. On Turing, which lacks them, they are plain ones.
#pragma once

#include "tenweld/backend/gpu/ptx/memory.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// If `wanted`, starts a copy of 4, 8 or 16 aligned bytes to shared memory, or of zeros unless the source `exists`.
/// This form takes a `shared_address` and any bits for `exists`, and is not for Turing.
template <int Bytes>
TENWELD_DEVICE void cp_async(std::uint32_t target, const std::byte* source, bool wanted, std::uint32_t exists) {
  // A branch around each copy would cost more than the copy.
#define TENWELD_COPY(cache)                                                                \
  asm volatile(                                                                            \
      "{ .reg .pred wanted, absent; setp.ne.b32 wanted, %2, 0; setp.eq.b32 absent, %3, 0;" \
      " @wanted cp.async." cache ".shared.global [%0], [%1], %4, absent; }" ::"r"(target), \
      "l"(source), "r"(int{wanted}), "r"(exists), "n"(Bytes))
  if constexpr (Bytes == 16) {
    TENWELD_COPY("cg");
  } else {
    TENWELD_COPY("ca");
  }
#undef TENWELD_COPY
}

template <int Bytes>
TENWELD_DEVICE void cp_async(std::byte* target, const std::byte* source, bool wanted, bool exists = true) {
  if constexpr (is_turing) {
    struct alignas(Bytes) piece {
      std::uint32_t words[Bytes / 4];
    };
    if (wanted) *reinterpret_cast<piece*>(target) = exists ? *reinterpret_cast<const piece*>(source) : piece{};
  } else {
    cp_async<Bytes>(shared_address(target), source, wanted, exists ? 1 : 0);
  }
}

/// Makes a batch of the copies that this thread has started since the last.
TENWELD_DEVICE void cp_async_commit() {
  if constexpr (!is_turing) asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits until at most Unfinished of this thread's batches are.
template <int Unfinished>
TENWELD_DEVICE void cp_async_wait() {
  if constexpr (!is_turing) asm volatile("cp.async.wait_group %0;" ::"n"(Unfinished) : "memory");
  if constexpr (is_turing) asm volatile("" ::: "memory");
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
