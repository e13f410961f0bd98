// Stages the patch of the thin kernel. A stage is [chunk][place in a quad][quad], so that eight rows of an MMA, which
// are four positions apart, are neighbours at any tap.
#pragma once

#include "tenweld/backend/gpu/ptx/cp_async.hpp"
#include "tenweld/backend/gpu/ptx/mma.hpp"
#include "tenweld/gemm/gpu/activation.hpp"
#include "tenweld/ops/conv/gpu/thin/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// With channels first, a chunk of a quad arrives as a vec of each channel, in the four places that it will have, and
/// is transposed there.
template <class T>
class quad_loader {
 public:
  TENWELD_DEVICE quad_loader(const thin_conv& conv, const thin_tile& tile) : conv_(conv), tile_(tile) {}

  TENWELD_DEVICE void start_copies(const thin_stage& stage, std::byte* memory) const {
    has_chunks() ? copy_items<true>(stage, memory) : copy_items<false>(stage, memory);
  }

  /// Transposes what needs it, and applies the activation. A barrier must follow.
  TENWELD_DEVICE void finish(const thin_stage& stage, std::byte* memory, bool rounds_for_tf32) const {
    using chunk = vec<sizeof(T), length>;
    if (has_chunks() && conv_.on_input.op == chain_op::none && !rounds_for_tf32) return;
    for_each_item(stage, memory, 0, [&](int /*chunk*/, std::uint32_t /*quad*/, std::byte* first) {
      const auto place = [&](int i) -> chunk& { return *reinterpret_cast<chunk*>(first + i * place_bytes()); };
      chunk chunks[quad_length];
#pragma unroll
      for (int i = 0; i < quad_length; ++i) chunks[i] = place(i);
      if (!has_chunks()) transpose(chunks);
      if (conv_.on_input.op != chain_op::none) activate<T>(conv_.on_input, chunks);
      if (rounds_for_tf32) {
#pragma unroll
        for (int i = 0; i < 16; ++i) chunks[i / 4].words[i % 4] = rounded_for_tf32(chunks[i / 4].words[i % 4]);
      }
#pragma unroll
      for (int i = 0; i < quad_length; ++i) place(i) = chunks[i];
    });
  }

 private:
  static constexpr int length = chunk_bytes / sizeof(T);
  static constexpr int vec_bytes = quad_length * sizeof(T);
  static constexpr int per_place = length / quad_length;

  [[nodiscard]] TENWELD_DEVICE bool has_chunks() const { return conv_.x.piece_bytes == chunk_bytes; }

  template <bool HasChunks>
  TENWELD_DEVICE void copy_items(const thin_stage& stage, std::byte* memory) const {
    const thin_tiling& tiling = conv_.tiling;
    const chunk_source& x = conv_.x;
    const auto& [wide, high, deep] = tiling.axes;
    const int depth = tile_.at[2] + deep.first + stage.plane * deep.dilation;
    const std::byte* const plane =
        x.data + tile_.sample * x.strides[batch_axis] + tile_.group * x.group_stride + depth * x.strides[2];
    const auto is_within = [](int at, int extent) { return static_cast<unsigned>(at) < static_cast<unsigned>(extent); };
    // Neighbouring lanes follow the input's memory.
    for_each_item(stage, memory, HasChunks ? 1 : 0, [&](int chunk, std::uint32_t quad, std::byte* target) {
      const int column =
          tile_.at[0] + wide.first - tiling.lead + quad_length * static_cast<int>(tiling.patch_width.split(quad));
      const int row = tile_.at[1] + high.first + static_cast<int>(quad);
      const int channel = (stage.first_chunk + chunk) * length;
      const int channels = is_within(row, high.in) && is_within(depth, deep.in) ? x.channels - channel : 0;
      const std::byte* source = plane + row * x.strides[1] + column * x.strides[0] + x.offset_of(channel);
      if constexpr (HasChunks) {
#pragma unroll
        for (int i = 0; i < quad_length; ++i, source += x.strides[0])
          cp_async<chunk_bytes>(target + i * place_bytes(), source, true,
                                channels > 0 && is_within(column + i, wide.in));
      } else {
        const int copied = is_within(column, wide.in) ? channels : 0;
#pragma unroll
        for (int i = 0; i < length; ++i, source += x.strides[channel_axis])
          cp_async<vec_bytes>(target + i / per_place * place_bytes() + i % per_place * vec_bytes, source, true,
                              i < copied);
      }
    });
  }

  TENWELD_DEVICE static void transpose(vec<sizeof(T), length> (&chunks)[quad_length]) {
    const vec<sizeof(T), length> copied[] = {chunks[0], chunks[1], chunks[2], chunks[3]};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const std::uint32_t* const from = copied[i % 4].words;
      const int at = i / 4;
      chunks[at].words[i % 4] =
          sizeof(T) == 4 ? from[at] : __byte_perm(from[at / 2], from[2 + at / 2], at % 2 == 0 ? 0x5410 : 0x7632);
    }
  }

  [[nodiscard]] TENWELD_DEVICE int place_bytes() const {
    return static_cast<int>(conv_.tiling.patch_quads.divisor()) * chunk_bytes;
  }

  /// Shares the chunks of all quads among the threads, with 2^`inner_bits` chunks side by side.
  template <class Visit>
  TENWELD_DEVICE void for_each_item(const thin_stage& stage, std::byte* memory, int inner_bits,
                                    const Visit& visit) const {
    const divider& quads = conv_.tiling.patch_quads;
#pragma unroll 1
    for (std::uint32_t item = threadIdx.x; item < stage.chunks * quads.divisor(); item += blockDim.x) {
      std::uint32_t chunk = item >> inner_bits;
      const std::uint32_t quad = quads.split(chunk);
      chunk = chunk << inner_bits | (item & ((1 << inner_bits) - 1));
      visit(static_cast<int>(chunk), quad, memory + (chunk * quad_length * quads.divisor() + quad) * chunk_bytes);
    }
  }

  const thin_conv& conv_;
  const thin_tile& tile_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
