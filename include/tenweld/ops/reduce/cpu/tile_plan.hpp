// How the lines of fused reductions are cut into *tiles*, each of which a thread takes through every stage. It depends
// on the shape and the strides alone, so results do not depend on the thread count.
#pragma once

#include <cstdint>
#include <utility>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/reduce/stages.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

class tile_plan {
 public:
  /// Lines that lie side by side are folded across, if each stage has a kernel for that.
  tile_plan(const stage_table& work, bool may_go_across) : work_(work), tiles_(work.nest) {
    const int axes = work.shape.axes;
    piece_ = may_go_across ? piece_of_lines() : 0;
    const std::int64_t most = greater(cpu_tuning::fused_tile_steps, least_lines() * work.shape.length);
    for (; cut_ + 1 < tiles_.rank && (cut_ < axes || steps_ * tiles_.extents[cut_] <= most); ++cut_) {
      steps_ *= std::exchange(tiles_.extents[cut_], 1);
    }
    const std::int64_t extent = tiles_.extents[cut_];
    stretch_ = cut_ < axes ? extent : lesser(most / steps_, extent);
    const bool cuts_rows = piece_ != 0 && cut_ == axes && stretch_ < extent;
    if (cuts_rows && stretch_ >= pack_lanes) stretch_ -= stretch_ % pack_lanes;
    tiles_.extents[cut_] = divide_up(extent, stretch_);
    // What would not fill a pack joins the tile before it.
    const std::int64_t rest = extent % stretch_;
    const bool joins_rest = cuts_rows && rest != 0 && rest * piece_ < pack_lanes;
    tiles_.extents[cut_] -= joins_rest ? 1 : 0;
    fit_in_cache_ = steps_ * stretch_ <= cpu_tuning::most_fused_tile_steps;
    steps_ *= stretch_ + (joins_rest ? rest : 0);
  }

  [[nodiscard]] bool fit_in_cache() const { return fit_in_cache_; }
  /// A line's *piece* is its neighbouring columns in each row, as a group's channels are when channels come last. This
  /// is their number if lines are folded across, and otherwise 0.
  [[nodiscard]] std::int64_t piece() const { return piece_; }
  [[nodiscard]] std::int64_t count() const { return tiles_.size(); }
  /// Of the largest tile.
  [[nodiscard]] std::int64_t steps() const { return steps_; }

  /// Bytes from an operand's elements in one tile to those in the next.
  [[nodiscard]] std::int64_t distance_to_next(const operand& x) const { return stretch_ * x.strides[cut_]; }

  [[nodiscard]] position start_of(std::int64_t tile) const {
    position at(tiles_, tile);
    at.index[cut_] *= stretch_;
    return at;
  }

  /// The loop over the tile that starts there.
  [[nodiscard]] loop box_at(const position& at) const {
    loop box = work_.nest;
    box.rank = cut_ + 1;
    const bool is_last = at.index[cut_] == (tiles_.extents[cut_] - 1) * stretch_;
    box.extents[cut_] = is_last ? box.extents[cut_] - at.index[cut_] : stretch_;
    for (int axis = box.rank; axis < max_rank; ++axis) box.extents[axis] = 1;
    return box;
  }

 private:
  /// Of floats, in the widest pack.
  static constexpr std::int64_t pack_lanes = pack_bytes / 4;

  /// Lines lie side by side if rows of them are contiguous, or repeat one element, in every input.
  [[nodiscard]] std::int64_t piece_of_lines() const {
    const loop& nest = work_.nest;
    const int axes = work_.shape.axes;
    if (axes == nest.rank || (!work_.shape.across && axes == 1)) return 0;
    const std::int64_t piece = work_.shape.across ? 1 : nest.extents[0];
    bool suits = piece <= cpu_tuning::fused_run_steps && piece * nest.extents[axes] >= pack_lanes;
    for (const operand* x = nest.operands + nest.output_count; x != nest.end(); ++x) {
      const std::int64_t step = x->strides[piece == 1 ? axes : 0];
      suits = suits && (step == 0 || step == x->element_size) && x->strides[axes] == piece * step;
    }
    return suits && largest_input(nest).strides[axes] != 0 ? piece : 0;
  }

  /// Where other lines lie between a line's elements, a tile has several, so that it reads long runs.
  [[nodiscard]] std::int64_t least_lines() const {
    const lines& shape = work_.shape;
    const operand& guide = largest_input(work_.nest);
    const bool interleaved =
        shape.count > 1 && magnitude(guide.strides[shape.axes]) < magnitude(guide.strides[shape.axes - 1]);
    if (!interleaved && piece_ == 0) return 1;
    const std::int64_t run = shape.across ? 1 : work_.nest.extents[0];
    const std::int64_t wanted = divide_up(cpu_tuning::fused_run_steps, run);
    const std::int64_t fewest = piece_ == 0 ? wanted : divide_up(cpu_tuning::least_fused_run_steps, run);
    return lesser(greater(fewest, lesser(wanted, cpu_tuning::cached_tile_steps / shape.length)), shape.count);
  }

  const stage_table& work_;
  loop tiles_;
  std::int64_t piece_;
  int cut_ = 0;  // a tile has all of the axes within this one, and a stretch of it
  std::int64_t stretch_;
  std::int64_t steps_ = 1;
  bool fit_in_cache_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
