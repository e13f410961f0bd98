// Non-maximum suppression on the GPU, in memory that is linear in the boxes. They are taken a chunk at a time, by
// falling score. The whole device compares a chunk with itself and with the boxes kept so far; one block settles it.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/sort/plan/nms.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

inline constexpr int nms_chunk = warp_size * warp_size;
inline constexpr int nms_tile = 2 * warp_size;  ///< boxes that a block holds in shared memory
inline constexpr int nms_tiles_per_chunk = nms_chunk / nms_tile;
inline constexpr int nms_blocks_per_tile = nms_chunk / gpu_tuning::block_threads;

template <class Real>
struct alignas(16) labelled_box {
  box<lane<Real>> sides;
  std::int64_t label;
  bool is_suppressed;  ///< by a box of an earlier chunk
};

template <class Real>
struct nms_state {
  /// By falling score. Those that are kept move up to the front, over boxes that are settled.
  labelled_box<Real>* boxes;
  /// [warp_size, nms_chunk]: bit b of [w, i] says that box 32 w + b of the chunk overlaps its later box i.
  std::uint32_t* masks;
  int* kept_count;
  int count;
  Real threshold;
};

template <class Real>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    order_boxes_kernel(const nms_problem<Real> problem, const nms_state<Real> state) {
  const std::int64_t i = std::int64_t{blockIdx.x} * gpu_tuning::block_threads + threadIdx.x;
  if (i == 0) *state.kept_count = 0;
  if (i >= state.count) return;
  const std::int64_t index = problem.order[i];
  const Real* const corners = problem.corners + 4 * index;
  state.boxes[i] = {
      {corners[0], corners[1], corners[2], corners[3]}, problem.labels != nullptr ? problem.labels[index] : 0, false};
}

/// A bit for each of the first `count` of 32 `others` that would suppress `own`.
template <class Real>
TENWELD_DEVICE std::uint32_t suppressors_of(const labelled_box<Real>& own, const labelled_box<Real>* others, int count,
                                            Real threshold) {
  std::uint32_t bits = 0;
#pragma unroll 4
  for (int i = 0; i < lesser(count, warp_size); ++i) {
    const box<lane<Real>> other = others[i].sides;
    if (overlaps(other, own.sides, threshold).value && others[i].label == own.label) bits |= 1U << i;
  }
  return bits;
}

/// A thread has a box of the chunk. The first tiles are the chunk's own, and the rest are of kept boxes.
template <class Real>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    compare_boxes_kernel(const nms_state<Real> state, int first) {
  __shared__ labelled_box<Real> tile[nms_tile];
  const auto thread = static_cast<int>(threadIdx.x);
  const int place = static_cast<int>(blockIdx.x % nms_blocks_per_tile) * gpu_tuning::block_threads + thread;
  const int count = lesser(state.count - first, nms_chunk);
  labelled_box<Real>& home = state.boxes[first + lesser(place, count - 1)];
  const labelled_box<Real> own{home.sides, home.label, false};
  const int kept = *state.kept_count;
  const int tiles = nms_tiles_per_chunk + divide_up(kept, nms_tile);

  for (auto k = static_cast<int>(blockIdx.x / nms_blocks_per_tile); k < tiles;
       k += static_cast<int>(gridDim.x / nms_blocks_per_tile)) {
    const bool is_own = k < nms_tiles_per_chunk;
    const int start = (is_own ? k : k - nms_tiles_per_chunk) * nms_tile;
    __syncthreads();
    if (thread < nms_tile && start + thread < (is_own ? count : kept)) {
      const labelled_box<Real>& other = state.boxes[(is_own ? first : 0) + start + thread];
      tile[thread] = {other.sides, other.label, false};
    }
    __syncthreads();
    if (place >= count) continue;
    for (int word = 0; word < nms_tile; word += warp_size) {
      const std::uint32_t bits =
          suppressors_of(own, tile + word, (is_own ? place : kept) - start - word, state.threshold);
      if (is_own) state.masks[(start + word) / warp_size * nms_chunk + place] = bits;
      if (!is_own && bits != 0) home.is_suppressed = true;
    }
  }
}

/// A thread has a box, and the warps take turns. A warp starts from all its boxes that are still in, and drops those
/// that one of them suppresses until nothing changes: after n rounds the first n are right.
template <class Real>
__global__ void __launch_bounds__(nms_chunk)
    settle_boxes_kernel(const nms_state<Real> state, int first, const std::int64_t* order, const kept_indices out) {
  __shared__ std::uint32_t kept_words[warp_size];
  const auto place = static_cast<int>(threadIdx.x);
  const int count = lesser(state.count - first, nms_chunk);
  const labelled_box<Real> own = state.boxes[first + lesser(place, count - 1)];
  std::uint32_t masks[warp_size];
#pragma unroll
  for (int w = 0; w < warp_size; ++w)
    masks[w] = place < count && w <= warp_index() ? state.masks[w * nms_chunk + place] : 0;

  bool is_in = place < count && !own.is_suppressed;
  int total = *state.kept_count;
  int rank = 0;
#pragma unroll
  for (int w = 0; w < warp_size; ++w) {
    if (w == warp_index()) {
      std::uint32_t word = __ballot_sync(all_lanes, is_in);
      for (std::uint32_t before = ~word; word != before;) {
        before = word;
        word = __ballot_sync(all_lanes, is_in && (masks[w] & before) == 0);
      }
      if (lane_index() == 0) kept_words[w] = word;
      rank = total + __popc(word & ((1U << lane_index()) - 1));
    }
    __syncthreads();
    is_in = is_in && (masks[w] & kept_words[w]) == 0;
    total += __popc(kept_words[w]);
  }

  if (is_in) {
    state.boxes[rank] = own;
    out.put(rank, order[first + place]);
  }
  if (place == 0) *state.kept_count = total;
  if (place == 0) *out.total = total;
}

}  // namespace gpu_backend

/// There is at least one box, and under 2^31. It writes nothing until it has read all. Does not wait.
template <class Real>
void run_nms(const char* op, const gpu& device, const nms_problem<Real>& problem, const kept_indices& out) {
  using namespace gpu_backend;
  constexpr int threads = gpu_tuning::block_threads;
  constexpr std::size_t words = warp_size * nms_chunk;
  const std::size_t box_bytes = static_cast<std::size_t>(problem.count) * sizeof(labelled_box<Real>);
  const auto memory = allocate(device, box_bytes + (words + 1) * sizeof(std::uint32_t));
  auto* const boxes = static_cast<labelled_box<Real>*>(memory->data());
  auto* const masks = reinterpret_cast<std::uint32_t*>(boxes + problem.count);
  const nms_state<Real> state{boxes, masks, reinterpret_cast<int*>(masks + words), static_cast<int>(problem.count),
                              problem.threshold};

  launch(op, device, &order_boxes_kernel<Real>, {divide_up(problem.count, threads), threads}, problem, state);
  const std::int64_t most_tiles = nms_tiles_per_chunk + 2 * multiprocessor_count(op, device);
  for (std::int64_t first = 0; first < problem.count; first += nms_chunk) {
    const std::int64_t tiles = lesser(nms_tiles_per_chunk + first / nms_tile, most_tiles);
    launch(op, device, &compare_boxes_kernel<Real>, {tiles * nms_blocks_per_tile, threads}, state,
           static_cast<int>(first));
    launch(op, device, &settle_boxes_kernel<Real>, {1, nms_chunk}, state, static_cast<int>(first), problem.order, out);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
