// Which operands of the fused kernel go through shared memory.
#pragma once

#include "tenweld/ops/reduce/gpu/line_cursor.hpp"
#include "tenweld/ops/reduce/stages.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// One operand's copy to shared memory.
struct staged_copy {
  std::uint8_t operand;
  std::uint8_t size;  ///< of an element; 0 for addresses
};

/// An operand must be staged if a reduction reads it and its vecs are not whole. It is worth staging if it is read
/// again, or is too large to be found in a cache.
class staging {
 public:
  /// Borrows `operands`, which it completes.
  staging(const stage_table& work, line_operand* operands) : work_(work), operands_(operands) {}

  void add_stage(int stage, bool reduces, const slot_source* sources, int count) {
    for (int slot = 0; work_.runs(stage) && slot < count; ++slot) {
      const slot_source source = sources[slot];
      if (source.is_total) continue;
      // Inner stages come first, but their operands may come after those of the outer ones.
      int& first = first_like_[source.index] = source.index;
      for (int k = 0; k < work_.nest.operand_count; ++k) {
        if (reads_[k] != 0 && work_.read_the_same({false, k}, source)) first = k;
      }
      ++reads_[first];
      is_needed_[first] = is_needed_[first] || (reduces && operands_[first].vecs != line_operand::whole);
    }
  }

  [[nodiscard]] std::int64_t bytes_per_step() const {
    std::int64_t bytes = 0;
    for (int k = 0; k < work_.nest.operand_count; ++k) {
      bytes += is_needed_[k] || is_wanted(k) ? work_.operands[k].value_size() : 0;
    }
    return bytes;
  }

  /// Lists as many as fit in the bytes [begin, end) in `copies`. Returns where they end, or 0 if too few fit.
  std::int64_t place(const team_layout& team, std::int64_t length, std::int64_t begin, std::int64_t end,
                     staged_copy* copies, std::uint32_t& count) const {
    const auto try_to_place = [&](int k) {
      const operand& x = work_.operands[k];
      const std::int64_t bytes = length * team.threads * team.visits * team.rounds * x.value_size();
      if (begin + bytes > end) return false;
      copies[count++] = {static_cast<std::uint8_t>(k),
                         static_cast<std::uint8_t>(x.reach.indirect ? 0 : x.element_size)};
      operands_[k].staged_at = static_cast<std::uint32_t>(std::exchange(begin, begin + bytes));
      return true;
    };
    for (int k = 0; k < work_.nest.operand_count; ++k) {
      if (is_needed_[k] && !try_to_place(k)) return 0;
    }
    for (int k = 0; k < work_.nest.operand_count; ++k) {
      if (!is_needed_[k] && is_wanted(k)) try_to_place(k);
    }
    for (int k = 0; k < work_.nest.operand_count; ++k) {
      line_operand& x = operands_[k];
      x.staged_at = operands_[first_like_[k]].staged_at;
      x.advance = x.staged_at != 0 ? length * team.threads * work_.operands[k].value_size()
                                   : x.stride * team.members * (work_.shape.across ? 1 : length);
    }
    return begin;
  }

 private:
  [[nodiscard]] bool is_wanted(int k) const {
    bool repeats = false;
    for (int axis = 0; axis < work_.nest.rank; ++axis) repeats = repeats || work_.operands[k].strides[axis] == 0;
    return reads_[k] > (repeats ? 1 : 0) && !operands_[k].repeats();
  }

  const stage_table& work_;
  line_operand* operands_;
  int first_like_[max_staged_operands] = {};  // 0, which is an output, for what no stage reads
  int reads_[max_staged_operands] = {};
  bool is_needed_[max_staged_operands] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
