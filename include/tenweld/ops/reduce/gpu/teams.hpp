// How the fused kernel shares out lines. A *team* of threads takes one line, or a few vecs of neighbouring lines. It
// is part of a warp, some warps, or a cluster of blocks.
#pragma once

#include "tenweld/backend/gpu/ptx/cluster.hpp"
#include "tenweld/backend/gpu/ptx/sm90.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/ops/reduce/gpu/line_tasks.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <numeric>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int most_block_threads = 1024;
inline constexpr std::int64_t longest_fused_line = 1 << 26;

/// How many blocks of the kernel can be a cluster: 1 unless it was built for sm_90 or later.
inline int cluster_limit(const char* op, const gpu& device, const void* kernel) {
  const device_scope scope(op, device);
  cudaFuncAttributes attributes{};
  check(op, "cudaFuncGetAttributes", cudaFuncGetAttributes(&attributes, kernel));
  if (attributes.ptxVersion < 90) return 1;
  const int most = largest_cluster(op, device, kernel, most_block_threads, shared_memory_limit(op, device));
  return static_cast<int>(power_of_two_from(most + 1) / 2);
}

/// Across lines, `fold` neighbours may be the parts of one, as a group's channels are with the channels last. This many
/// lines are then both whole vecs and whole lines.
inline std::int64_t least_span(std::int64_t fold, std::int64_t vec_length) { return std::lcm(fold, vec_length); }

/// Every count of threads in a block, or of blocks in a cluster, is a power of two.
struct team_layout {
  std::int32_t length;
  std::uint32_t count;
  std::uint32_t fold;         ///< see `least_span`
  std::uint32_t span = 1;     ///< its lines
  std::uint32_t width = 1;    ///< threads side by side, each with a vec of lines
  std::uint32_t size = 1;     ///< its threads in one block
  std::uint32_t cluster = 1;  ///< its blocks
  std::uint32_t members = 1;  ///< the threads that share a line
  std::uint32_t visits = 1;   ///< the most vecs that a thread takes
  std::uint32_t rounds = 1;   ///< a team of short lines takes several in turn, to have enough loads in flight
  std::uint32_t threads = 1;  ///< in a block
  std::int64_t blocks = 1;
  // Logarithms, since each thread is short-lived and would be slow to find them.
  std::uint32_t width_shift = 0;
  std::uint32_t size_shift = 0;
  std::uint32_t cluster_shift = 0;

  /// A thread would stage `vec_bytes` at each visit. `most_blocks()` limits a cluster.
  template <class MostBlocks>
  team_layout(const char* op, const gpu& device, const lines& shape, std::int64_t parts, std::int64_t vec_length,
              std::int64_t vec_bytes, const MostBlocks& most_blocks)
      : length(static_cast<std::int32_t>(shape.length)),
        count(static_cast<std::uint32_t>(shape.count)),
        fold(static_cast<std::uint32_t>(parts)) {
    // Along a line, vecs start at multiples of their length in the whole loop, and so stay aligned.
    const std::int64_t skew = shape.length % vec_length == 0 ? 0 : vec_length - 1;
    const std::int64_t vecs = shape.across ? shape.length : divide_up(shape.length + skew, vec_length);
    const std::int64_t columns = shape.across ? divide_up(shape.count, vec_length) : shape.count;
    const std::int64_t most_width = shape.across ? power_of_two_from(columns) : 1;
    const auto wanted_visits =
        greater<std::int64_t>(gpu_tuning::staged_bytes_per_thread / greater<std::int64_t>(vec_bytes, 8), 2);
    const std::int64_t filling = std::int64_t{multiprocessor_count(op, device)} * gpu_tuning::fused_threads_to_fill;

    auto wide = lesser<std::int64_t>(most_width, gpu_tuning::team_lines / vec_length);
    const std::int64_t unit = least_span(parts, vec_length);
    wide = greater(wide, power_of_two_from(unit / vec_length));
    std::int64_t deep = power_of_two_from(divide_up(vecs, wanted_visits));
    if (!shape.across)
      deep =
          greater(deep, power_of_two_from(lesser<std::int64_t>(divide_up(vecs, 2), gpu_tuning::fewest_team_members)));
    while (columns * deep < filling && deep < vecs && deep * wide < gpu_tuning::clustered_threads) deep *= 2;
    wide = greater(wide, lesser(most_width, warp_size / deep));

    auto spread = greater<std::int64_t>(deep * wide / gpu_tuning::clustered_threads, 1);
    if (spread > 1) spread = lesser<std::int64_t>(spread, most_blocks());
    auto in_block = lesser<std::int64_t>(deep * wide / spread, gpu_tuning::clustered_threads);
    // Where only one or two blocks fit a multiprocessor, they need more warps.
    const std::int64_t staged = divide_up(vecs * wide, spread) * vec_bytes;
    const auto sharing = lesser<std::int64_t>(shared_memory_limit(op, device) / greater<std::int64_t>(staged, 1), 3);
    if (sharing < 3)
      in_block = lesser<std::int64_t>(deep * wide / spread, most_block_threads / greater<std::int64_t>(sharing, 1));

    width = static_cast<std::uint32_t>(wide);
    size = static_cast<std::uint32_t>(in_block);
    cluster = static_cast<std::uint32_t>(spread);
    members = size * cluster / width;
    visits = static_cast<std::uint32_t>(divide_up(vecs, members));
    threads = greater<std::uint32_t>(size, gpu_tuning::team_block_threads);
    span = static_cast<std::uint32_t>(shape.across ? wide * vec_length / unit * unit : 1);
    width_shift = static_cast<std::uint32_t>(__builtin_ctz(width));
    size_shift = static_cast<std::uint32_t>(__builtin_ctz(size));
    cluster_shift = static_cast<std::uint32_t>(__builtin_ctz(cluster));
    const std::int64_t all_threads = divide_up(shape.count, span) * in_block;
    if (spread == 1) {
      const std::int64_t spare = all_threads / (gpu_tuning::waves_of_rounds * filling);
      rounds = static_cast<std::uint32_t>(greater<std::int64_t>(lesser(wanted_visits / 2 / visits, spare), 1));
    }
    blocks = divide_up(all_threads, std::int64_t{threads} * rounds) * spread;
  }

  /// False for a few very long lines, which separate passes share out better.
  [[nodiscard]] bool repays(const char* op, const gpu& device) const {
    const bool fills = 2 * blocks >= multiprocessor_count(op, device);
    return std::int64_t{visits} <= (fills ? gpu_tuning::most_fused_visits : gpu_tuning::most_visits_of_few);
  }

  /// How many values of each thread's kind the warps and blocks exchange in one join.
  [[nodiscard]] TENWELD_GENERIC std::uint32_t exchanged() const {
    return size <= warp_size ? 0 : (threads / warp_size + cluster) * width;
  }
};

/// Joins the values of the threads that share lines, and gives all of them the same total. Every thread of a block
/// and its cluster makes each call. Joins take two places in shared memory in turn, each an mbarrier and some values.
class team_joiner {
 public:
  static constexpr std::uint32_t barrier_bytes = 64;

  /// Each of the two places has `bytes`: a barrier's, and those of `team.exchanged()` values.
  TENWELD_DEVICE team_joiner(const team_layout& team, std::byte* shared, std::uint32_t bytes)
      : team_(team), shared_(shared), bytes_(bytes) {
    if constexpr (has_clusters) {
      if (team.cluster == 1) return;
      if (threadIdx.x < 2) mbarrier_init(shared_address(shared + threadIdx.x * bytes), 1);
      arrive_in_cluster();
    }
  }

  /// Comes before the first join. A block must have started before another writes to it.
  TENWELD_DEVICE void await_others() const {
    if (team_.cluster > 1) await_cluster();
  }

  /// T is made of whole words.
  template <class T, class Join>
  TENWELD_DEVICE T operator()(T total, const Join& join) {
    // Addresses that were kept from one join to the next would take the registers of the stages.
    const auto thread = static_cast<std::uint32_t>(fresh_thread_index());
    const std::uint32_t lane = thread % warp_size;
    const std::uint32_t warp = thread / warp_size;
    const auto join_lanes = [&](std::uint32_t lanes) {
#pragma unroll 1
      for (std::uint32_t distance = team_.width; distance < lesser<std::uint32_t>(lanes, warp_size); distance *= 2) {
        total = join(total, exchange(total, distance));
      }
    };
    // Each lane takes some of `count` values, and the warp joins those.
    const auto join_values = [&](const T* values, std::uint32_t count) {
      total = values[lane & (count - 1)];
#pragma unroll 1
      for (std::uint32_t i = lane + warp_size; i < count; i += warp_size) total = join(total, values[i]);
      join_lanes(count);
    };
    join_lanes(team_.size);
    if (team_.size <= warp_size) return total;

    const std::uint32_t turn = joins_++;
    std::byte* const place = shared_ + turn % 2 * bytes_;
    T* const of_warps = reinterpret_cast<T*>(place + barrier_bytes);
    if (lane < team_.width) of_warps[warp * team_.width + lane] = total;
    __syncthreads();
    const std::uint32_t warps = team_.size / warp_size;
    join_values(of_warps + (warp & -warps) * team_.width, warps * team_.width);
    if constexpr (has_clusters) {
      if (team_.cluster == 1) return total;
      T* const of_blocks = of_warps + warps * team_.width;
      send_to_all(total, of_blocks, place, thread);
      mbarrier_wait(shared_address(place), static_cast<int>(turn / 2 % 2));
      join_values(of_blocks, team_.cluster * team_.width);
    }
    return total;
  }

 private:
  template <class T>
  TENWELD_DEVICE void send_to_all(const T& total, T* of_blocks, std::byte* barrier, std::uint32_t thread) const {
    const std::uint32_t count = team_.cluster * team_.width;
    if (thread == 0) mbarrier_arrive_expect_tx(shared_address(barrier), static_cast<int>(count * sizeof(T)));
    std::uint32_t words[sizeof(T) / 4];
    memcpy(words, &total, sizeof(T));
    T* const own = of_blocks + (blockIdx.x & (team_.cluster - 1)) * team_.width + (thread & (team_.width - 1));
#pragma unroll 1
    for (std::uint32_t i = thread; i < count; i += team_.threads) {
      const std::uint32_t block = i >> team_.width_shift;
#pragma unroll
      for (std::uint32_t k = 0; k < sizeof(T) / 4; ++k) {
        st_async(cluster_address(own, block) + 4 * k, words[k], cluster_address(barrier, block));
      }
    }
  }

  const team_layout& team_;
  std::byte* shared_;
  std::uint32_t bytes_;
  std::uint32_t joins_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
