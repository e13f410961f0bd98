// The consumers' side of the warp-specialised mainloop for 3xTF32, on tiles of 128 rows. A is split in registers. B
// serves as its own big part, since tensor cores ignore a float's low bits, and the consumers put its small part beside
// it.
#pragma once

#include "tenweld/gemm/gpu/sm90/fragment_reader.hpp"
#include "tenweld/gemm/gpu/sm90/tile.hpp"
#include "tenweld/gemm/gpu/tf32x3.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A stage with K-major rows, and Across fragments of columns.
template <int Across, operand_layout B>
  requires(B != operand_layout::mn_major)
class tf32x3_stage {
 public:
  static constexpr int steps = swizzle_chunks / 2;

  /// All consumers call it on a full stage. The products of wild operands go straight to `sums`.
  template <scheduled_tile Tile>
  TENWELD_DEVICE void prepare(std::byte* stage, const Tile& tile, fragment* sums) {
    stage_ = stage;
    tile.prepare(stage);
#pragma unroll 1
    while (named_barrier_or<threads>(read(tile))) {
      add_wild_products(sums);
      named_barrier_sync<threads>();
#pragma unroll 1
      for (int i = thread_; i < (rows + columns) * swizzle_bytes / 4; i += threads) {
        auto& word = reinterpret_cast<std::uint32_t*>(stage_)[i];
        word = tamed(word);
      }
      named_barrier_sync<threads>();
    }
  }

  /// Starts to put the stage's sums in `parts`.
  TENWELD_DEVICE void multiply(fragment* parts) const {
    split_fragment a[steps];
#pragma unroll
    for (int step = 0; step < steps; ++step) a[step] = split_fragment(a_[step]);
    pin_fragments<Across>(parts);
#pragma unroll
    for (split_fragment& own : a) {
      pin_operand(own.big);
      pin_operand(own.rest);
    }
    const std::uint64_t big = descriptor_of<float, B>(stage_ + rows * swizzle_bytes, columns);
    const std::uint64_t rest = big + columns * swizzle_chunks;
    constexpr unsigned next = descriptor_step(B, columns);
    wgmma_fence();
    start_wgmma<Across, false>(parts, a[0].rest, big);
#pragma unroll
    for (unsigned step = 1; step < steps; ++step) start_wgmma<Across, true>(parts, a[step].rest, big + step * next);
#pragma unroll
    for (unsigned step = 0; step < steps; ++step) start_wgmma<Across, true>(parts, a[step].big, rest + step * next);
#pragma unroll
    for (unsigned step = 0; step < steps; ++step) start_wgmma<Across, true>(parts, a[step].big, big + step * next);
    wgmma_commit();
  }

  /// Without wgmma, adds the same sums to `sums`, 16 columns at a time.
  TENWELD_DEVICE void add_by_mma_sync(fragment* sums) const {
    split_fragment a[steps];
#pragma unroll
    for (int step = 0; step < steps; ++step) a[step] = split_fragment(a_[step]);
    const fragment_reader<float, B, false> b(rows * swizzle_bytes, 0, columns, thread_ % warp_size);
#pragma unroll
    for (int block = 0; block < columns / 16; ++block) {
      float parts[8] = {};
      const auto add = [&](const operand_fragment& of_a, const operand_fragment& of_b) {
        mma_sync<float>(parts, parts + 2, of_a, of_b.words);
        mma_sync<float>(parts + 4, parts + 6, of_a, of_b.words + 2);
      };
      operand_fragment big[steps];
#pragma unroll
      for (int step = 0; step < steps; ++step)
        add(a[step].big, b.load(stage_ + columns * swizzle_bytes, 2 * step, block));
#pragma unroll
      for (int step = 0; step < steps; ++step) add(a[step].rest, big[step] = b.load(stage_, 2 * step, block));
#pragma unroll
      for (int step = 0; step < steps; ++step) add(a[step].big, big[step]);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[block / 4][block % 4 * 8 + i] += parts[i];
    }
  }

 private:
  static constexpr int threads = consumer_warps * warp_size;
  static constexpr int rows = consumer_warps * fragment_rows;
  static constexpr int columns = Across * fragment_columns;

  [[nodiscard]] TENWELD_DEVICE const std::byte* in_row(int row, int bytes) const {
    return stage_ + swizzle(row * swizzle_bytes + bytes, plane_chunk_bits);
  }

  /// Loads this warp's rows, and splits this thread's share of B. Returns whether it has met a wild operand.
  template <class Tile>
  TENWELD_DEVICE bool read(const Tile& tile) {
    auto* const b = reinterpret_cast<operand_chunk*>(stage_ + rows * swizzle_bytes);
    wild_finder in_b;
#pragma unroll
    for (int first = 0; first < columns * swizzle_chunks; first += threads) {
      const int index = first + thread_;
      const bool exists = tile.has_column(B == operand_layout::interleaved ? index % columns : index / swizzle_chunks);
      operand_chunk own = b[index];
#pragma unroll
      for (std::uint32_t& word : own.words) {
        if (exists) in_b.see(word);
        word = rounded_for_tf32(tf32_remainder(word, word));
      }
      b[index + columns * swizzle_chunks] = own;
    }
    fence_proxy_async();

    const int first_row = thread_ / warp_size * fragment_rows;
    wild_finder in_a[2];
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      a_[step] =
          ldmatrix(in_row(first_row + thread_ % warp_size % 16, (2 * step + thread_ % warp_size / 16) * chunk_bytes));
#pragma unroll
      for (int i = 0; i < 4; ++i) in_a[i % 2].see(a_[step].words[i]);
    }
    const int row = first_row + thread_ % warp_size / 4;
    return in_b.has_found() || (in_a[0].has_found() && tile.has_row(row)) ||
           (in_a[1].has_found() && tile.has_row(row + 8));
  }

  TENWELD_DEVICE void add_wild_products(fragment* sums) const {
    const auto at = [](const std::byte* address) { return *reinterpret_cast<const float*>(address); };
    const int row = thread_ / warp_size * fragment_rows + thread_ % warp_size / 4;
#pragma unroll 1
    for (int k = 0; k < swizzle_bytes; k += int{sizeof(float)}) {
      const float a[] = {at(in_row(row, k)), at(in_row(row + 8, k))};
#pragma unroll
      for (int j = 0; j < columns / 4; ++j) {
        const int column = j / 2 * 8 + thread_ % warp_size % 4 * 2 + j % 2;
        const float b =
            at(B == operand_layout::k_major ? in_row(rows + column, k)
                                            : stage_ + rows * swizzle_bytes +
                                                  (k / chunk_bytes * columns + column) * chunk_bytes + k % chunk_bytes);
#pragma unroll
        for (int i = 0; i < 2; ++i) add_if_wild(sums[j / 16][j % 16 / 2 * 4 + 2 * i + j % 2], a[i], b);
      }
    }
  }

  using operand_chunk = vec<4, 4>;

  int thread_ = fresh_thread_index();  // or what follows from it would hold registers through the epilogue
  std::byte* stage_ = nullptr;
  operand_fragment a_[steps] = {};
};

/// Adds a tile's stages to `sums`. With wgmma, the next stage is prepared while the tensor cores have this one.
template <int Across, operand_layout B, scheduled_tile Tile>
TENWELD_DEVICE void tf32x3_mainloop(tma_pipeline& pipeline, const Tile& tile, fragment* sums) {
  tf32x3_stage<Across, B> stage;
  if constexpr (compiling_for_hopper) {
    fragment parts[Across] = {};
    if (tile.stage_count > 0) stage.prepare(pipeline.consumer_wait(), tile, sums);
#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      stage.multiply(parts);
      if (left > 1) stage.prepare(pipeline.consumer_wait(), tile, sums);
      wgmma_wait<0>();
      pin_fragments<Across>(parts);
      pipeline.consumer_release();
#pragma unroll
      for (int i = 0; i < 32 * Across; ++i) sums[i / 32][i % 32] += parts[i / 32][i % 32];
    }
  } else {
#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      stage.prepare(pipeline.consumer_wait(), tile, sums);
      stage.add_by_mma_sync(sums);
      pipeline.consumer_release_after_loads();
    }
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
