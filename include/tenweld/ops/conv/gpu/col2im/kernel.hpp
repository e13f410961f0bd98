// The kernel for a transposed convolution to very few channels. See ops/conv/plan/col2im.hpp for the terms.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/ops/conv/gpu/col2im/mma.hpp"
#include "tenweld/ops/conv/plan/col2im.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct col2im_conv : col2im_tiling {
  chunk_source x;
  const std::byte* weights;  ///< as [group][tap][chunk][output channel]
};

class col2im_tile {
 public:
  TENWELD_DEVICE col2im_tile(const col2im_conv& conv, std::byte* memory, std::uint32_t index)
      : conv_(conv),
        weights_(reinterpret_cast<uint4*>(memory)),
        partials_(reinterpret_cast<float*>(weights_ + conv.weight_chunks())),
        group_(index) {
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const col2im_axis& axis = conv.axes[i];
      first_position_[i] = axis.first_position + static_cast<int>(axis.tiles.split(group_)) * axis.tile_positions;
      first_pixel_[i] =
          lesser(greater(first_position_[i] - axis.halo, 0), axis.in - static_cast<int>(axis.pixels.divisor()));
    }
    sample_ = conv.batch.split(group_);
  }

  [[nodiscard]] TENWELD_DEVICE std::uint32_t group() const { return group_; }

  // All threads of the block call these three in turn, with barriers between.

  template <class Mma>
  TENWELD_DEVICE void stage_weights() const {
    const std::uint32_t channels = conv_.out_channels.divisor();
    const auto chunks = static_cast<std::uint32_t>(conv_.chunks);
    const auto partials = static_cast<std::uint32_t>(conv_.partials);
    const auto* source = reinterpret_cast<const uint4*>(conv_.weights) + group_ * partials * chunks;
#pragma unroll 4
    for (unsigned place = threadIdx.x; place < static_cast<unsigned>(conv_.weight_chunks()); place += col2im_threads) {
      std::uint32_t chunk = place;
      const std::uint32_t partial = conv_.weights_pitch.split(chunk);
      std::uint32_t tap = partial;
      const std::uint32_t channel = conv_.out_channels.split(tap);
      const uint4 own =
          chunk < chunks && partial < partials ? __ldg(source + (tap * chunks + chunk) * channels + channel) : uint4{};
      if (partial < partials) col2im_mma<Mma>::keep(weights_ + (place - partial), partial, own);
    }
  }

  template <class Mma>
  TENWELD_DEVICE void multiply() const {
    const chunk_source& x = conv_.x;
    const std::byte* origin = x.data + sample_ * x.strides[batch_axis] + group_ * x.group_stride;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) origin += first_pixel_[i] * x.strides[i];
#pragma unroll 1
    for (auto item = static_cast<std::uint32_t>(warp_index());; item += col2im_threads / warp_size) {
      std::uint32_t rest = item;
      const int first_partial = static_cast<int>(conv_.passes.split(rest)) * conv_.pass_partials;
      const int first_pixel = static_cast<int>(rest) * warp_size;
      if (first_pixel >= conv_.pixels) break;
      const std::byte* pixels[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        rest = static_cast<std::uint32_t>(lesser(first_pixel + 8 * k + lane_index() / 4, conv_.pixels - 1));
        pixels[k] = origin + conv_.axes[0].pixels.split(rest) * x.strides[0];
        pixels[k] += conv_.axes[1].pixels.split(rest) * x.strides[1];
        pixels[k] += rest * x.strides[2];
      }
      const int count = lesser(conv_.pass_partials, conv_.partials - first_partial);
      col2im_mma<Mma>(x, pixels, weights_ + first_partial, static_cast<int>(conv_.weights_pitch.divisor()),
                      divide_up(count, partial_block))
          .write(partials_ + first_partial * conv_.partials_pitch + first_pixel, conv_.partials_pitch, count);
    }
  }

  /// A thread adds up four neighbouring partials at a time: channels, and then phases, of one position on axis 0.
  template <class Epilogue>
  TENWELD_DEVICE void finish(const Epilogue& epilogue) const {
    const col2im_axis* axes = conv_.axes;
    const auto channels = static_cast<int>(conv_.out_channels.divisor());
    const int pitch = kept(conv_.partials_pitch);
    const std::uint32_t count = conv_.line_quads.divisor() * axes[1].outputs.divisor() * axes[2].outputs.divisor();
#pragma unroll 1
    for (std::uint32_t index = threadIdx.x; index < count; index += col2im_threads) {
      std::uint32_t rest = index;
      std::uint32_t position = conv_.line_quads.split(rest);
      const std::uint32_t first_partial = 4 * conv_.position_quads.split(position);
      // On axis 0, a tap has a partial for each channel.
      const reach wide = reach_of(0, position, static_cast<int>(first_partial), channels, pitch, 1);
      int partial_step = axes[0].kernel * channels * pitch;
      auto pixel_step = static_cast<int>(axes[0].pixels.divisor());
      int at[spatial_axes] = {wide.first_output};
      reach along[spatial_axes] = {wide, {}, {}};
      bool exists = true;
#pragma unroll
      for (int i = 1; i < spatial_axes; ++i) {
        if (i == 2 && axes[i].is_single()) break;
        std::uint32_t own = axes[i].outputs.split(rest);
        const auto phase = static_cast<int>(axes[i].stride.split(own));
        along[i] = reach_of(i, own, phase, 1, partial_step, pixel_step);
        at[i] = along[i].first_output + phase;
        exists &= static_cast<unsigned>(at[i]) < static_cast<unsigned>(axes[i].out);
        partial_step *= axes[i].kernel;
        pixel_step *= static_cast<int>(axes[i].pixels.divisor());
      }
      if (!exists) continue;
      float sums[4] = {};
      add_partials<spatial_axes - 1>(along, partials_ + along[0].offset + along[1].offset + along[2].offset, pitch,
                                     sums);
      write(epilogue, at, first_partial, sums);
    }
  }

 private:
  /// The partials of one axis that reach an output. There is one while any are `left`.
  struct reach {
    int left = 1;
    int left_step = 1;
    int offset = 0;
    int step = 0;
    int first_output = 0;  ///< of the position
  };

  /// From partial `first` of those of a position in the tile, where each tap has `width`.
  [[nodiscard]] TENWELD_DEVICE reach reach_of(int i, std::uint32_t own, int first, int width, int partial_step,
                                              int pixel_step) const {
    const col2im_axis& axis = conv_.axes[i];
    const auto stride = static_cast<int>(axis.stride.divisor());
    const int position = first_position_[i] + static_cast<int>(own);
    const int pixel = lesser(position, axis.in - 1);
    const int partial = first + lesser(position - pixel, axis.halo + 1) * stride * width;
    return {lesser(axis.kernel, (position + 1) * stride) * width - partial, stride * width,
            partial * partial_step + (pixel - first_pixel_[i]) * pixel_step, stride * width * partial_step - pixel_step,
            position * stride - axis.pad};
  }

  template <int Axis>
  TENWELD_DEVICE static void add_partials(const reach* along, const float* partial, int pitch, float (&sums)[4]) {
#pragma unroll 1
    for (int left = along[Axis].left; left > 0; left -= along[Axis].left_step, partial += along[Axis].step) {
      if constexpr (Axis > 0) {
        add_partials<Axis - 1>(along, partial, pitch, sums);
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          if (j == 0 || j < left) sums[j] += partial[j * pitch];
        }
      }
    }
  }

  template <class Epilogue>
  TENWELD_DEVICE void write(const Epilogue& epilogue, const int (&at)[spatial_axes], std::uint32_t first_partial,
                            const float (&sums)[4]) const {
    vec<sizeof(float), 1> vecs[4];
    bool live[4];
    std::uint32_t channels[4];
    std::uint32_t outputs[4];
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      vecs[j].words[0] = __float_as_uint(sums[j]);
      std::uint32_t phase = first_partial + j;
      channels[j] = group_ * conv_.out_channels.divisor() + conv_.out_channels.split(phase);
      outputs[j] = static_cast<std::uint32_t>(at[0]) + phase;
      live[j] = phase < conv_.axes[0].stride.divisor() && outputs[j] < static_cast<unsigned>(conv_.axes[0].out);
    }
    epilogue.finish_live(vecs, live, channel_axis, [&](int k, int j) {
      const std::int64_t* strides = epilogue.tensors[k].strides;
      const std::int64_t line = sample_ * strides[batch_axis] + static_cast<unsigned>(at[2]) * strides[2] +
                                static_cast<unsigned>(at[1]) * strides[1];
      return line + outputs[j] * strides[0] + channels[j] * strides[channel_axis];
    });
  }

  const col2im_conv& conv_;
  uint4* weights_;
  float* partials_;
  std::uint32_t group_;
  std::uint32_t sample_;
  int first_position_[spatial_axes];
  int first_pixel_[spatial_axes];
};

template <class Mma, class Epilogue>
__global__ void __launch_bounds__(col2im_threads, 1)
    gemm_col2im_kernel(const __grid_constant__ col2im_conv conv, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) std::byte col2im_memory[];
  std::uint32_t staged_group = ~0U;
#pragma unroll 1
  for (std::uint32_t index = blockIdx.x; index < conv.tiles; index += gridDim.x) {
    const col2im_tile tile(conv, col2im_memory, index);
    if (tile.group() != staged_group) tile.stage_weights<Mma>();
    staged_group = tile.group();
    __syncthreads();
    tile.multiply<Mma>();
    __syncthreads();
    tile.finish(epilogue);
  }
}

template <class Mma, class Epilogue>
void launch_col2im(const char* op, const gpu& device, const col2im_conv& conv, const Epilogue& epilogue) {
  launch(op, device, &gemm_col2im_kernel<Mma, Epilogue>,
         {conv.blocks, col2im_threads, static_cast<std::size_t>(conv.shared_bytes())}, conv, epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
