// The gradient of a convolution's weights on the CPU. It is the forward kernel with the roles turned: the places are
// the taps of the input channels, the depth is a tile's positions, and the panels are that tile of the output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/gemm/cpu/microkernel.hpp"
#include "tenweld/ops/conv/cpu/budget.hpp"
#include "tenweld/ops/conv/cpu/chunk.hpp"
#include "tenweld/ops/conv/cpu/patch.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"
#include "tenweld/ops/conv/cpu/tiling.hpp"
#include "tenweld/ops/conv/cpu/weights.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host::conv {

/// Where the sums go. Its elements are as large as the input's, and its strides count them.
struct gradient_result {
  std::byte* data;
  const std::int64_t* tap_strides;
  std::int64_t in_stride;
  std::int64_t out_stride;
  converter to_elements;
};

/// A task sums one block of the weights over one part of the tiles. The parts depend on the problem alone, and are
/// added in order, so the thread count changes no bits.
template <class S>
class weight_gradient {
 public:
  weight_gradient(const conv_problem& problem, const input_tensor& in, const input_tensor& out,
                  const gradient_result& result, std::int64_t budget)
      : axes_(axes_of(problem)),
        in_(in),
        out_(out),
        result_(result),
        budget_(budget),
        taps_(problem.taps()),
        form_(form_for(problem)),
        multiply_(form_),
        groups_(form_ == lanes_along::both ? 1 : problem.groups),
        in_channels_(problem.in_channels),
        out_channels_(form_ == lanes_along::both ? problem.groups : problem.out_channels),
        out_block_(even_block(out_channels_, form_ == lanes_along::both ? cpu_tuning::channel_block_bytes / size
                                                                        : cpu_tuning::gradient_block_bytes / size)),
        in_block_(even_block(in_channels_,
                             greater(lesser(cpu_tuning::gradient_sums_bytes, budget_ / 4) / size / out_block_ / taps_,
                                     form_ == lanes_along::patch ? lanes() : 1))),
        tiles_(choose_tiles()),
        patch_(axes_, tiles_.most_steps(), patch_channels(), false) {
    const std::int64_t positions = product(tiles_.most_steps());
    patch_buffer_ = buffers_.add<S>(patch_.size);
    panel_buffer_ = buffers_.add<S>(positions * multiply_.padded(multiply_.panel_width(out_block_)));
    offsets_buffer_ = buffers_.add<std::int64_t>(positions);
    places_buffer_ = buffers_.add<place>(taps_ * in_block_ + most_places);
    // With lanes along the patch the sums are [out][tap][in], and otherwise [in][tap][out].
    const bool in_is_innermost = form_ == lanes_along::patch;
    in_pitch_ = in_is_innermost ? 1 : taps_ * multiply_.padded(out_block_);
    tap_pitch_ = in_is_innermost ? divide_up(in_block_, lanes()) * lanes() : multiply_.padded(out_block_);
    out_pitch_ = in_is_innermost ? taps_ * tap_pitch_ : 1;
    sums_size_ = in_is_innermost ? out_block_ * out_pitch_ : in_block_ * in_pitch_;
  }

  /// Says whether its scratch fits the budget, and otherwise does nothing.
  bool run(const cpu& device, int threads) {
    const std::int64_t blocks = groups_ * in_blocks() * out_blocks();
    const std::int64_t most_parts =
        lesser(cpu_tuning::gradient_tasks / blocks, budget_ / 4 / (blocks * sums_size_ * size));
    const std::int64_t part_length = divide_up(tiles_.count(), greater<std::int64_t>(most_parts, 1));
    const std::int64_t parts = divide_up(tiles_.count(), part_length);
    const std::int64_t shared_bytes = parts == 1 ? 0 : blocks * parts * sums_size_ * size;
    const auto own_sums = buffers_.add<S>(parts == 1 ? sums_size_ : 0);
    if (shared_bytes + buffers_.bytes() > budget_) return false;
    workspace memory(device, shared_bytes);
    auto* partial_sums = reinterpret_cast<S*>(memory.data());

    share_tasks(device, threads, blocks * parts, buffers_.bytes(), budget_ - shared_bytes,
                [&](std::byte* scratch, std::int64_t begin, std::int64_t end) {
                  for (std::int64_t i = begin; i < end; ++i) {
                    const block own = block_at(i % blocks);
                    S* sums = parts == 1 ? own_sums.in(scratch) : partial_sums + i * sums_size_;
                    sum_tiles(own, piece_of(tiles_.count(), part_length, i / blocks), sums, scratch);
                    if (parts == 1) store(own, sums);
                  }
                });
    if (parts == 1) return true;
    parallel_for(device, blocks, parts * sums_size_ * size * cpu_tuning::picoseconds_per_byte, 1,
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = begin; i < end; ++i) {
                     S* total = partial_sums + i * sums_size_;
                     for (std::int64_t part = 1; part < parts; ++part) add(total, total + part * blocks * sums_size_);
                     store(block_at(i), total);
                   }
                 });
    return true;
  }

 private:
  static constexpr std::int64_t size = sizeof(S);

  struct block {
    std::int64_t group;
    interval inputs;
    interval outputs;
  };

  static std::int64_t lanes() { return simd::vector_bytes() / size; }

  /// The lanes run along the channels that leave fewer of them spare.
  static lanes_along form_for(const conv_problem& problem) {
    if (is_depthwise(problem)) return lanes_along::both;
    const auto share_used = [](std::int64_t count) { return 8 * count / (divide_up(count, lanes()) * lanes()); };
    return share_used(problem.in_channels) > share_used(problem.out_channels) ? lanes_along::patch
                                                                              : lanes_along::columns;
  }

  /// The length of the fewest blocks of about `most`, in whole registers if that is as many.
  static std::int64_t even_block(std::int64_t count, std::int64_t most) {
    const std::int64_t unit = most >= lanes() ? lanes() : 1;
    return lesser(divide_up(divide_up(count, divide_up(count, most)), unit) * unit, count);
  }

  [[nodiscard]] std::int64_t in_blocks() const { return divide_up(in_channels_, in_block_); }
  [[nodiscard]] std::int64_t out_blocks() const { return divide_up(out_channels_, out_block_); }
  [[nodiscard]] std::int64_t patch_channels() const { return form_ == lanes_along::both ? out_block_ : in_block_; }

  [[nodiscard]] block block_at(std::int64_t index) const {
    return {index / in_blocks() / out_blocks(), piece_of(in_channels_, in_block_, index % in_blocks()),
            piece_of(out_channels_, out_block_, index / in_blocks() % out_blocks())};
  }

  [[nodiscard]] tiling choose_tiles() const {
    const tile_costs costs{
        static_cast<double>(patch_channels() * size), 0,
        static_cast<double>(multiply_.padded(multiply_.panel_width(out_block_)) * size + 8), false,
        has_channels_innermost(out_.strides) ? cpu_tuning::interleaved_row_start : cpu_tuning::planar_row_start};
    return {axes_, costs,
            lesser(cpu_tuning::gradient_tile_bytes, greater(budget_ / 4, cpu_tuning::least_conv_tile_bytes))};
  }

  std::int64_t list_weights(std::int64_t inputs, place* places) const {
    const std::int64_t unit = form_ == lanes_along::patch ? lanes() : 1;
    place* next = places;
    std::int64_t index = 0;
    for_each_index({{axes_[0].kernel, axes_[1].kernel, axes_[2].kernel, 1}}, [&](const counts& tap) {
      const place first{patch_.offset_of(axes_, tap), index++ * tap_pitch_};
      for (std::int64_t in = 0; in < inputs; in += unit) {
        *next++ = {first.in_patch + in, first.in_sums + in * in_pitch_};
      }
    });
    return finish_places(places, next);
  }

  /// Each axis repeats the offsets of those inside it.
  std::int64_t list_positions(const box& steps, std::int64_t* offsets) const {
    offsets[0] = 0;
    std::int64_t count = 1;
    for (int i = 0; i < position_axes; count *= steps[i++].size()) {
      const std::int64_t pitch = patch_.step_pitch(i);
      for (std::int64_t k = count, end = count * steps[i].size(); k < end; ++k) offsets[k] = offsets[k - count] + pitch;
    }
    return count;
  }

  void sum_tiles(const block& own, interval tiles, S* sums, std::byte* scratch) const {
    S* patch = patch_buffer_.in(scratch);
    S* panel = panel_buffer_.in(scratch);
    std::int64_t* offsets = offsets_buffer_.in(scratch);
    place* places = places_buffer_.in(scratch);
    prefetcher ahead;
    microkernel_work<S> work{.patch = patch,
                             .places = places,
                             .place_count = list_weights(own.inputs.size(), places),
                             .offsets = offsets,
                             .panel = panel,
                             .resumes = true,
                             .operands_ahead = &ahead};
    for (int i = 0; i < most_width; ++i) work.column_offsets[i] = i * out_pitch_;
    std::memset(sums, 0, static_cast<std::size_t>(sums_size_ * size));
    const std::int64_t first_input = own.group * in_channels_ + own.inputs.begin;
    const std::int64_t first_output = own.group * out_channels_ + own.outputs.begin;
    const interval inputs =
        form_ == lanes_along::both ? own.outputs : interval{first_input, first_input + own.inputs.size()};
    const std::int64_t width = multiply_.panel_width(out_block_);

    for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const box steps = tiles_.outputs_of(tile);
      patch_.fill(patch, axes_, in_, steps, inputs);
      work.depth = list_positions(steps, offsets);
      ahead.clear();
      if (tile + 1 < tiles.end) {
        const box next = tiles_.outputs_of(tile + 1);
        patch_.fetch_with(ahead, axes_, in_, next, inputs);
        ahead.add(out_.as_operand(), next, {first_output, first_output + own.outputs.size()});
      }
      ahead.start(divide_up(own.outputs.size(), width) * multiply_.turns(width, work.place_count, work.depth));
      for (std::int64_t first = 0; first < own.outputs.size(); first += width) {
        const std::int64_t count = lesser(width, own.outputs.size() - first);
        work.columns = multiply_.padded(count);
        work.sums = sums + first * out_pitch_;
        if (form_ == lanes_along::both) work.patch = patch + first;
        fill_panel(panel, steps, first_output + first, count);
        multiply_(work);
      }
    }
  }

  void fill_panel(S* panel, const box& steps, std::int64_t first_channel, std::int64_t channels) const {
    std::int64_t first = first_channel * out_.strides[channel_axis];
    for (int i = 0; i < position_axes; ++i) first += steps[i].begin * out_.strides[tensor_axis(i)];
    box_copy copy(panel, size, out_.data + first * out_.element_size, static_cast<std::size_t>(out_.element_size));
    std::int64_t pitch = multiply_.padded(channels);
    for (int i = 0; i < position_axes; pitch *= steps[i++].size()) {
      copy.axis(steps[i].size(), pitch, out_.strides[tensor_axis(i)]);
    }
    copy.axis(channels, 1, out_.strides[channel_axis]).run(out_.to_sums);
  }

  void add(S* total, const S* part) const {
    using values = simd::full_reg<S, simd::portable>;
    for (std::int64_t i = 0; i < sums_size_; i += values::bytes / size) {
      values(*values::load(total + i) + *values::load(part + i)).store(total + i);
    }
  }

  void store(const block& own, const S* sums) const {
    const std::int64_t first =
        (own.group * out_channels_ + own.outputs.begin) * result_.out_stride + own.inputs.begin * result_.in_stride;
    box_copy copy(result_.data + first * in_.element_size, static_cast<std::size_t>(in_.element_size), sums, size);
    std::int64_t pitch = tap_pitch_;
    for (int i = 0; i < spatial_axes; pitch *= axes_[i++].kernel)
      copy.axis(axes_[i].kernel, result_.tap_strides[i], pitch);
    copy.axis(own.inputs.size(), result_.in_stride, in_pitch_)
        .axis(own.outputs.size(), result_.out_stride, out_pitch_)
        .run(result_.to_elements);
  }

  stepped_axes axes_;
  input_tensor in_;
  input_tensor out_;
  gradient_result result_;
  std::int64_t budget_;
  std::int64_t taps_;
  lanes_along form_;
  microkernel<S> multiply_;
  // With lanes along both, the problem's groups stand as the output channels of one group.
  std::int64_t groups_;
  std::int64_t in_channels_;
  std::int64_t out_channels_;
  std::int64_t out_block_;
  std::int64_t in_block_;
  tiling tiles_;
  patch_layout<S> patch_;
  std::int64_t in_pitch_;
  std::int64_t tap_pitch_;
  std::int64_t out_pitch_;
  std::int64_t sums_size_;
  buffer_list buffers_;
  buffer_list::entry<S> patch_buffer_{};
  buffer_list::entry<S> panel_buffer_{};
  buffer_list::entry<std::int64_t> offsets_buffer_{};
  buffer_list::entry<place> places_buffer_{};
};

/// Halves the chunk until its scratch fits, as that of a single weight always does. `result` is row-major.
template <class T>
void sum_gradient(const cpu& device, const conv_problem& whole, chunk own, const conv_tensor<T>& in,
                  const conv_tensor<T>& out, T* result) {
  const std::int64_t width = whole.axes[0].kernel;
  const std::int64_t row = whole.in_channels * whole.taps();
  const conv_weights<T> all{
      result, {1, width, width * whole.axes[1].kernel}, whole.taps(), row, whole.out_channels * row, nullptr};
  const gradient_result target{reinterpret_cast<std::byte*>(result + own.offset_in(all)), all.tap_strides,
                               all.in_stride, all.out_stride, &convert<T, compute_t<T>>};
  const conv_problem part = own.part_of(whole);
  const conv_tensor<T> own_in = own.input_in(whole, in);
  conv_tensor<T> own_out = out;
  own_out.data += own.output_channels(whole).begin * out.strides[channel_axis];
  if (weight_gradient<compute_t<T>>(part, input_tensor(own_in), input_tensor(own_out), target,
                                    workspace_budget(whole, sizeof(T)))
          .run(device, threads_for_products(device, part))) {
    return;
  }
  const chunk second = own.halve_weights();
  sum_gradient(device, whole, own, in, out, result);
  sum_gradient(device, whole, second, in, out, result);
}

}  // namespace host::conv

/// For an ordinary convolution from `in` to `out`, of which nothing is empty, writes the sums of their products to
/// row-major [groups * out_channels, in_channels, kernel...].
template <class T>
void run_conv_grad_weight(const char* /*op*/, const cpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                          const conv_tensor<T>& out, T* result) {
  host::conv::sum_gradient(device, problem, host::conv::chunk(problem), in, out, result);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
