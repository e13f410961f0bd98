// An allocator for the device under test that knows how much it holds, and can be told to refuse.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <mutex>

#include "support/device.hpp"

namespace test {

class counting_allocator : public tenweld::allocator {
 public:
  std::size_t held = 0;
  std::size_t most_held = 0;
  std::atomic<int> calls = 0;     ///< that were served
  std::atomic<int> refusals = 0;  ///< how many of the next calls get null

  void* allocate(std::size_t bytes, [[maybe_unused]] tenweld::stream_t stream) override {
    const std::lock_guard guard(lock_);
    if (refusals > 0) {
      --refusals;
      return nullptr;
    }
    ++calls;
    most_held = tenweld::detail::greater(most_held, held += bytes);
#if defined(TENWELD_TEST_ON_GPU)
    void* memory = nullptr;
    return cudaMallocAsync(&memory, bytes, stream) == cudaSuccess ? memory : nullptr;
#else
    return std::malloc(bytes);
#endif
  }

  void deallocate(void* pointer, std::size_t bytes, [[maybe_unused]] tenweld::stream_t stream) override {
    const std::lock_guard guard(lock_);
    held -= bytes;
#if defined(TENWELD_TEST_ON_GPU)
    cudaFreeAsync(pointer, stream);
#else
    std::free(pointer);
#endif
  }

 private:
  std::mutex lock_;
};

}  // namespace test
