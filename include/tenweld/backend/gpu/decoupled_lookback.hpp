// Lets each tile of one launch learn the sum of the counts of the tiles before it.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Lives in zeroed memory of one word a tile, and one more. All threads of a block make each call.
class decoupled_lookback {
 public:
  /// Shared memory that the calls work in.
  struct notes {
    unsigned long long ticket;
    unsigned long long warp_states[gpu_tuning::block_threads / warp_size];
  };

  decoupled_lookback() = default;
  explicit decoupled_lookback(void* zeroed) : words_(static_cast<unsigned long long*>(zeroed)) {}

  /// Without memory no tile may have any before it.
  [[nodiscard]] TENWELD_DEVICE bool exists() const { return words_ != nullptr; }

  /// Numbers the blocks as they start, over all launches. A block then waits only for blocks that are already running,
  /// which the order of blockIdx would not promise.
  [[nodiscard]] TENWELD_DEVICE std::int64_t take_ticket(notes& shared) const {
    if (threadIdx.x == 0) shared.ticket = atomicAdd(words_, 1ULL);
    __syncthreads();
    return static_cast<std::int64_t>(shared.ticket);
  }

  /// Offers the tile's own count. `before` tiles precede it in its chain.
  TENWELD_DEVICE void publish(std::int64_t tile, std::int64_t before, std::int64_t count) const {
    if (exists() && threadIdx.x == 0) {
      state(tile) = (before == 0 ? summed : counted) | static_cast<unsigned long long>(count);
    }
  }

  /// Waits for the tiles before this one, and returns their sum. The whole block looks back, one thread a tile: tiles
  /// finish faster than one warp could follow them.
  [[nodiscard]] TENWELD_DEVICE std::int64_t sum_before(std::int64_t tile, std::int64_t before, std::int64_t count,
                                                       notes& shared) const {
    if (before == 0) return 0;
    unsigned long long sum = 0;
    for (std::int64_t distance = threadIdx.x + 1; (sum & summed) == 0; distance += blockDim.x) {
      unsigned long long seen = summed;
      if (distance <= before) {
        while ((seen = state(tile - distance)) == 0) __nanosleep(40);
      }
      const unsigned summed_lanes = __ballot_sync(all_lanes, (seen & summed) != 0 ? 1 : 0);
      const bool needed = (summed_lanes & ((1U << lane_index()) - 1)) == 0;
      const unsigned long long part = warp_sum(needed ? seen & value_bits : 0);
      if (lane_index() == 0) shared.warp_states[warp_index()] = summed_lanes != 0 ? part | summed : part;
      __syncthreads();
      for (int warp = 0; warp < warp_count() && (sum & summed) == 0; ++warp) sum += shared.warp_states[warp];
      if ((sum & summed) == 0) __syncthreads();
    }
    if (threadIdx.x == 0) state(tile) = sum + static_cast<unsigned long long>(count);
    return static_cast<std::int64_t>(sum & value_bits);
  }

  /// What `sum_before` returned in an earlier launch.
  [[nodiscard]] TENWELD_DEVICE std::int64_t recall(std::int64_t tile, std::int64_t before) const {
    return before == 0 ? 0 : static_cast<std::int64_t>(words_[tile] & value_bits);
  }

 private:
  // A state and its value share one word, so no fence is needed between them.
  static constexpr unsigned long long counted = 1ULL << 62;  // the tile's own count
  static constexpr unsigned long long summed = 1ULL << 63;   // that and all before it
  static constexpr unsigned long long value_bits = counted - 1;

  [[nodiscard]] TENWELD_DEVICE volatile unsigned long long& state(std::int64_t tile) const { return words_[1 + tile]; }

  unsigned long long* words_ = nullptr;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
