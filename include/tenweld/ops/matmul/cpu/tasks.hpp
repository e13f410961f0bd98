// What a thread does for one block of a product's output. Each block of K is summed from zero and then added, which
// loses little over a long K. Those blocks depend on K alone, so the thread count changes no bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "tenweld/gemm/cpu/epilogue.hpp"
#include "tenweld/gemm/cpu/gemv.hpp"
#include "tenweld/gemm/cpu/microkernel.hpp"
#include "tenweld/gemm/cpu/packing.hpp"
#include "tenweld/gemm/cpu/workspace.hpp"
#include "tenweld/ops/matmul/plan/problem.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

/// A or B. A box of it has its rows or columns on axis 0, and the batch on the others.
template <class S>
struct matmul_operand {
  operand all;
  converter to_sums;

  matmul_operand(const gemm_tensor<void>& x, int size, converter copy) : all{}, to_sums(copy) {
    all.set(x.data, static_cast<std::size_t>(size), {nullptr, 0}, {nullptr, 0});
    for (int axis = 0; axis < gemm_rank; ++axis) all.strides[axis] = x.strides[axis] * size;
  }

  [[nodiscard]] const std::byte* start_of(const box& lines, interval depth) const {
    operand own = all;
    cut_to(own, lines, depth);
    return own.data;
  }
  [[nodiscard]] std::int64_t stride(int axis) const { return all.strides[axis] / all.element_size; }

  /// Copies so many `panels`, each of `width` lines, with these strides in each.
  void pack(S* target, const box& lines, interval depth, std::int64_t line_stride, std::int64_t k_stride,
            std::int64_t panels = 1) const {
    const std::int64_t width = lines[0].size() / panels;
    box_copy(target, sizeof(S), start_of(lines, depth), static_cast<std::size_t>(all.element_size))
        .axis(width, line_stride, stride(0))
        .axis(depth.size(), k_stride, stride(channel_axis))
        .axis(panels, width * depth.size(), width * stride(0))
        .run(to_sums);
  }
};

inline box with_lines(box positions, interval lines) {
  positions[0] = lines;
  return positions;
}

/// Packs a block of A, and runs the microkernel on it with one packed panel of B after another.
template <class S>
class blocked_task {
 public:
  static constexpr std::int64_t size = sizeof(S);
  static constexpr std::int64_t most_rows = cpu_tuning::matmul_rows;
  static constexpr std::int64_t most_columns = cpu_tuning::matmul_column_bytes / size;

  blocked_task(const matmul_problem& problem, std::int64_t rows, std::int64_t columns, bool in_place,
               buffer_list& buffers)
      : in_place_(in_place),
        k_(problem.k),
        depth_(evened(k_, cpu_tuning::matmul_depth)),
        width_(kernel_.panel_width(columns)),
        packed_columns_(lesser(divide_up(columns, width_), cpu_tuning::matmul_packed_bytes / size / width_) * width_),
        packs_a_(problem.element.size != size || problem.a.strides[channel_axis] != 1 || columns > packed_columns_),
        a_pitch_(packs_a_ ? odd_lines(depth_) : problem.a.strides[0]),
        a_(buffers.add<S>(packs_a_ ? rows * a_pitch_ : 0)),
        panels_(buffers.add<S>(depth_ * packed_columns_)),
        places_(buffers.add<place>(rows + most_places)),
        offsets_(buffers.add<std::int64_t>(depth_)) {}

  /// Whether the microkernel can write the output itself, which takes whole registers. Over several blocks of K, a
  /// buffer of its own is faster.
  static bool can_sum_in_place(const matmul_problem& problem, const erased_epilogue& epilogue) {
    return epilogue.only_stores && epilogue.operands[0].strides[channel_axis] == size &&
           problem.k <= cpu_tuning::matmul_depth && problem.n * size % simd::vector_bytes() == 0;
  }

  /// Rows that are an odd number of cache lines apart fall in different sets.
  static std::int64_t odd_lines(std::int64_t elements) {
    return (divide_up(elements * size, line_bytes) | 1) * line_bytes / size;
  }

  void run(std::byte* scratch, const matmul_operand<S>& a, const matmul_operand<S>& b, const box& rows,
           interval columns, const sums_view<S>& sums, const erased_epilogue& epilogue) const {
    prefetcher ahead;
    microkernel_work<S> work{.places = places_.in(scratch), .offsets = offsets_.in(scratch), .operands_ahead = &ahead};
    place* const places = places_.in(scratch);
    for (std::int64_t row = 0; row < rows[0].size(); ++row) places[row] = {row * a_pitch_, row * sums.pitches[0]};
    work.place_count = finish_places(places, places + rows[0].size());
    std::iota(offsets_.in(scratch), offsets_.in(scratch) + depth_, 0);

    const std::int64_t parts = divide_up(columns.size(), packed_columns_);
    const auto part_of = [&](std::int64_t part) {
      const interval own = piece_of(columns.size(), packed_columns_, part);
      return interval{columns.begin + own.begin, columns.begin + own.end};
    };
    for (std::int64_t block = 0; block * depth_ < k_; ++block) {
      const interval depth = piece_of(k_, depth_, block);
      const bool is_last = depth.end == k_;
      if (packs_a_) a.pack(a_.in(scratch), rows, depth, a_pitch_, 1);
      work.patch = packs_a_ ? a_.in(scratch) : reinterpret_cast<const S*>(a.start_of(rows, depth));
      work.depth = depth.size();
      work.adds = block != 0;
      for (std::int64_t part = 0; part < parts; ++part) {
        const interval own = part_of(part);
        ahead.clear();
        if (part + 1 < parts) {
          ahead.add(b.all, with_lines(rows, part_of(part + 1)), depth);
        } else if (!is_last) {
          ahead.add(a.all, rows, piece_of(k_, depth_, block + 1));
          ahead.add(b.all, with_lines(rows, part_of(0)), piece_of(k_, depth_, block + 1));
        }
        if (is_last) epilogue.fetch_with(ahead, rows, own);
        ahead.start(divide_up(own.size(), width_) * kernel_.turns(width_, work.place_count, work.depth));
        sums_view<S> of_part = sums;
        of_part.data += own.begin - columns.begin;
        multiply(work, panels_.in(scratch), b, with_lines(rows, own), depth, of_part.data);
        if (is_last && !in_place_) epilogue.run(of_part, rows, own);
      }
    }
  }

 private:
  void multiply(microkernel_work<S>& work, S* panels, const matmul_operand<S>& b, const box& columns, interval depth,
                S* sums) const {
    const auto [first, end] = columns[0];
    const std::int64_t whole = (end - first) / width_ * width_;
    if (whole != 0) b.pack(panels, with_lines(columns, {first, first + whole}), depth, 1, width_, whole / width_);
    if (first + whole != end)
      b.pack(panels + whole * depth.size(), with_lines(columns, {first + whole, end}), depth, 1,
             kernel_.padded(end - first - whole));
    for (std::int64_t column = 0; column < end - first; column += width_) {
      work.panel = panels + column * depth.size();
      work.columns = lesser(width_, end - first - column);
      work.sums = sums + column;
      kernel_(work);
    }
  }

  microkernel<S> kernel_{lanes_along::columns};
  bool in_place_;  // whether the sums are the output
  std::int64_t k_;
  std::int64_t depth_;
  std::int64_t width_;  // of a panel
  std::int64_t packed_columns_;
  bool packs_a_;  // or else few panels read it, in place
  std::int64_t a_pitch_;
  buffer_list::entry<S> a_;
  buffer_list::entry<S> panels_;
  buffer_list::entry<place> places_;
  buffer_list::entry<std::int64_t> offsets_;
};

/// For so few rows that packing B would not repay. It is read along its memory, in place if it can be.
template <class S>
class gemv_task {
 public:
  static constexpr std::int64_t most_rows = short_matmul_side;
  static constexpr std::int64_t most_columns = cpu_tuning::gemv_line_bytes / std::int64_t{sizeof(S)};

  static bool can_sum_in_place(const matmul_problem& /*problem*/, const erased_epilogue& /*epilogue*/) { return false; }

  gemv_task(const matmul_problem& problem, std::int64_t rows, std::int64_t columns, bool /*in_place*/,
            buffer_list& buffers)
      : k_(problem.k),
        depth_(lesser(k_, most_columns)),
        k_major_(problem.n == 1 ||
                 (k_ > 1 && magnitude(problem.b.strides[channel_axis]) < magnitude(problem.b.strides[0]))),
        in_place_(problem.element.size == sizeof(S) && problem.b.strides[k_major_ ? channel_axis : 0] == 1),
        kernel_(k_major_ ? simd::dispatch<gemv_kernel<S, true>>() : simd::dispatch<gemv_kernel<S, false>>()),
        a_(buffers.add<S>(rows * depth_)),
        lines_(buffers.add<S>(in_place_ ? 0 : gemv_lines * (k_major_ ? depth_ : columns))),
        later_(buffers.add<S>(k_ > depth_ ? rows * blocked_task<S>::odd_lines(columns) : 0)) {}

  void run(std::byte* scratch, const matmul_operand<S>& a, const matmul_operand<S>& b, const box& rows,
           interval columns, const sums_view<S>& sums, const erased_epilogue& epilogue) const {
    const std::int64_t count = rows[0].size() * sums.pitches[0];
    for (std::int64_t block = 0; block * depth_ < k_; ++block) {
      const interval depth = piece_of(k_, depth_, block);
      a.pack(a_.in(scratch), rows, depth, depth_, 1);
      S* const of_block = block == 0 ? sums.data : later_.in(scratch);
      std::memset(of_block, 0, static_cast<std::size_t>(count) * sizeof(S));
      const interval across = k_major_ ? columns : depth;
      for (std::int64_t first = 0; first < across.size(); first += gemv_lines) {
        const interval lines{across.begin + first, lesser(across.begin + first + gemv_lines, across.end)};
        gemv_work<S> work = read(scratch, b, with_lines(rows, k_major_ ? lines : columns), k_major_ ? depth : lines);
        for (std::int64_t row = 0; row < rows[0].size(); ++row) {
          work.vector = a_.in(scratch) + row * depth_ + (k_major_ ? 0 : first);
          work.sums = of_block + row * sums.pitches[0] + (k_major_ ? first : 0);
          kernel_(&work);
        }
      }
      for (std::int64_t i = 0; block != 0 && i < count; ++i) sums.data[i] += of_block[i];
    }
    epilogue.run(sums, rows, columns);
  }

 private:
  gemv_work<S> read(std::byte* scratch, const matmul_operand<S>& b, const box& columns, interval depth) const {
    const std::int64_t length = k_major_ ? depth.size() : columns[0].size();
    gemv_work<S> work{
        lines_.in(scratch), length, k_major_ ? columns[0].size() : depth.size(), length, nullptr, nullptr};
    if (in_place_) {
      work.matrix = reinterpret_cast<const S*>(b.start_of(columns, depth));
      work.pitch = b.stride(k_major_ ? 0 : channel_axis);
    } else {
      b.pack(lines_.in(scratch), columns, depth, k_major_ ? length : 1, k_major_ ? 1 : length);
    }
    return work;
  }

  std::int64_t k_;
  std::int64_t depth_;
  bool k_major_;
  bool in_place_;
  void (*kernel_)(const gemv_work<S>*);
  buffer_list::entry<S> a_;
  buffer_list::entry<S> lines_;
  buffer_list::entry<S> later_;  // the sums of a block of K after the first
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
