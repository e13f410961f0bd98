// Non-maximum suppression on the CPU. Each box meets those that were kept before it, a pack at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/full_pack.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/base/non_finite.hpp"
#include "tenweld/ops/sort/plan/nms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// Holds each side in an array of its own. The room after the last box is NaN, which overlaps nothing.
template <class Real>
class kept_boxes {
 public:
  explicit kept_boxes(const nms_problem<Real>& problem)
      : problem_(problem),
        pitch_(problem.count + most_lanes),
        sides_(static_cast<std::size_t>(4 * pitch_), not_a_number<Real>),
        labels_(problem.labels != nullptr ? static_cast<std::size_t>(pitch_) : 0) {}

  [[nodiscard]] std::int64_t size() const { return size_; }

  void add(std::int64_t index) {
    for (int side = 0; side < 4; ++side)
      sides_[static_cast<std::size_t>(side * pitch_ + size_)] = problem_.corners[4 * index + side];
    if (problem_.labels != nullptr) labels_[static_cast<std::size_t>(size_)] = problem_.labels[index];
    ++size_;
  }

  /// Whether any, from the one at `first` on, suppresses the box.
  [[nodiscard]] bool suppress(std::int64_t index, std::int64_t first) const { return search_(*this, index, first); }

 private:
  static constexpr std::int64_t most_lanes = 16;

  struct searching {
    using signature = bool(const kept_boxes&, std::int64_t, std::int64_t);

    template <class Isa>
    TENWELD_INLINE static bool run(const kept_boxes& kept, std::int64_t index, std::int64_t first) {
      using pack = simd::full_pack<Real, Isa>;
      const nms_problem<Real>& problem = kept.problem_;
      const Real* const corners = problem.corners + 4 * index;
      const box<pack> own{corners[0], corners[1], corners[2], corners[3]};
      for (std::int64_t i = first; i < kept.size_; i += pack::lanes_type::count) {
        const auto side = [&](int k) { return simd::load_pack<pack>(kept.sides_.data() + k * kept.pitch_ + i); };
        const auto found = overlaps(box<pack>{side(0), side(1), side(2), side(3)}, own, problem.threshold);
        if (!any_lane(found)) continue;
        if (problem.labels == nullptr) return true;
        for (int lane = 0; lane < pack::lanes_type::count; ++lane) {
          if (found[lane] && kept.labels_[static_cast<std::size_t>(i + lane)] == problem.labels[index]) return true;
        }
      }
      return false;
    }
  };

  nms_problem<Real> problem_;
  std::int64_t pitch_;
  std::int64_t size_ = 0;
  std::vector<Real> sides_;
  std::vector<std::int64_t> labels_;
  typename searching::signature* search_ = simd::dispatch<searching>();
};

}  // namespace host

/// Threads try a chunk of boxes against those of earlier chunks, and then one settles the chunk. It writes nothing
/// until it has read all.
template <class Real>
void run_nms(const char* /*op*/, const cpu& device, const nms_problem<Real>& problem, const kept_indices& out) {
  constexpr std::int64_t chunk = 512;
  constexpr std::int64_t picoseconds_per_pair = 100;
  host::kept_boxes<Real> kept(problem);
  std::vector<std::int64_t> indices;
  for (std::int64_t first = 0; first < problem.count; first += chunk) {
    const std::int64_t* const order = problem.order + first;
    const std::int64_t count = lesser(chunk, problem.count - first);
    const std::int64_t earlier = kept.size();
    bool is_suppressed[chunk];
    parallel_for(device, count, earlier * picoseconds_per_pair, 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) is_suppressed[i] = kept.suppress(order[i], 0);
    });
    for (std::int64_t i = 0; i < count; ++i) {
      if (is_suppressed[i] || kept.suppress(order[i], earlier)) continue;
      kept.add(order[i]);
      indices.push_back(order[i]);
    }
  }
  std::int64_t place = 0;
  for (const std::int64_t index : indices) out.put(place++, index);
  *out.total = place;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
