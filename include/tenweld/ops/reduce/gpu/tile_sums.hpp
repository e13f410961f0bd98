// What precedes each tile of one long line, in one pass. Unlike a decoupled look-back it adds in a fixed order, so a
// float sum repeats: a tile adds the tiles before it in its group, and the groups before that.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Lives in zeroed memory. A tile is a block, all of whose threads make each call. `State` has 8 bytes.
template <class State>
class tile_sums {
 public:
  static std::size_t bytes_for(std::int64_t tiles) {
    return static_cast<std::size_t>(1 + tiles + tiles / group) * sizeof(cell);
  }

  tile_sums() = default;
  tile_sums(void* zeroed, std::int64_t tiles)
      : cells_(static_cast<cell*>(zeroed)), tiles_(static_cast<std::uint32_t>(tiles)) {}

  [[nodiscard]] TENWELD_DEVICE bool exists() const { return cells_ != nullptr; }

  /// Numbers the blocks as they start, so that each waits only for blocks that are running.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t take_ticket() const {
    __shared__ std::uint32_t ticket;
    if (threadIdx.x == 0) ticket = static_cast<std::uint32_t>(atomicAdd(cells_->halves, 1ULL));
    __syncthreads();
    return ticket;
  }

  /// The sum of all that precedes this warp, whose lanes have `own` to add.
  [[nodiscard]] TENWELD_DEVICE State before_warp(std::uint32_t tile, State own) const {
    __shared__ State shared[3][warps];
    cell* const of_tiles = cells_ + 1;
    cell* const of_groups = of_tiles + tiles_;
    const State in_tile = block_sum(own, shared[0]);
    if (threadIdx.x == 0) of_tiles[tile].publish(in_tile);

    const std::uint32_t place = tile % group;
    const State in_group = block_sum(threadIdx.x < place ? of_tiles[tile - place + threadIdx.x].await() : 0, shared[1]);
    if (threadIdx.x == 0 && place == group - 1) of_groups[tile / group].publish(in_group + in_tile);

    State earlier = 0;
    for (std::uint32_t i = threadIdx.x; i < tile / group; i += group) earlier += of_groups[i].await();
    return block_sum(earlier, shared[2]) + in_group + sum_of(shared[0], warp_index());
  }

 private:
  static constexpr std::uint32_t group = gpu_tuning::block_threads;
  static constexpr int warps = group / warp_size;

  /// Each half of a value shares a word with its flag, so no fence is needed.
  struct cell {
    static constexpr unsigned long long flag = 1ULL << 32;

    unsigned long long halves[2];

    TENWELD_DEVICE void publish(State value) volatile {
      const auto bits = bit_cast<std::uint64_t>(value);
      halves[0] = flag | (bits & (flag - 1));
      halves[1] = flag | bits >> 32;
    }
    [[nodiscard]] TENWELD_DEVICE State await() const volatile {
      while (true) {
        const std::uint64_t low = halves[0];
        const std::uint64_t high = halves[1];
        if (low != 0 && high != 0) return bit_cast<State>((low & (flag - 1)) | high << 32);
        __nanosleep(40);
      }
    }
  };

  TENWELD_DEVICE static State sum_of(const State* values, int count) {
    State sum = 0;
    for (int i = 0; i < count; ++i) sum += values[i];
    return sum;
  }

  TENWELD_DEVICE static State block_sum(State own, State* shared) {
    own = warp_sum(own);
    if (lane_index() == 0) shared[warp_index()] = own;
    __syncthreads();
    return sum_of(shared, warps);
  }

  cell* cells_ = nullptr;
  std::uint32_t tiles_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
