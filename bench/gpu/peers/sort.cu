// The peers' positions and offsets are made once, before it is timed.
#include <cstddef>
#include <cstdint>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>
#include <map>
#include <utility>

#include "families/sort.hpp"
#include "gpu/peers/temporary_storage.hpp"
#include "support/data.hpp"

namespace bench {
namespace {

struct number_rows {
  std::int64_t* positions;
  int* offsets;
  std::int64_t length;

  __device__ void operator()(std::int64_t i) const {
    positions[i] = i % length;
    if (i % length == 0) offsets[i / length] = static_cast<int>(i);
  }
};

struct sort_buffers {
  explicit sort_buffers(const row_order& w)
      : positions(allocate_elements<std::int64_t>(w.size + 1)),
        offsets(allocate_elements<int>(w.size / w.length + 1)),
        sorted(allocate_elements<float>(w.size)) {
    for_each_index(w.size + 1, number_rows{positions, offsets, w.length});
  }

  static const sort_buffers& of(const row_order& w) {
    static std::map<std::pair<std::int64_t, std::int64_t>, sort_buffers> made;
    return made.try_emplace({w.size, w.length}, w).first->second;
  }

  std::int64_t* positions;
  int* offsets;
  float* sorted;
};

template <class Sort>
void sort_segments(const row_order& w, const Sort& sort_pairs) {
  const sort_buffers& b = sort_buffers::of(w);
  run_cub([&](void* storage, std::size_t& bytes) {
    return sort_pairs(storage, bytes, w.x, b.sorted, b.positions, w.out, static_cast<int>(w.size),
                      static_cast<int>(w.size / w.length), b.offsets, b.offsets + 1);
  });
}

struct segmented_radix_sort {
  static void run(const row_order& w) {
    sort_segments(w, [](auto&&... arguments) { return cub::DeviceSegmentedRadixSort::SortPairs(arguments...); });
  }
};

/// It gives a short row part of a warp, where the radix sort gives every row a block.
struct segmented_sort {
  static void run(const row_order& w) {
    sort_segments(w, [](auto&&... arguments) { return cub::DeviceSegmentedSort::StableSortPairs(arguments...); });
  }
};

/// Both segmented sorts leave most of the gpu idle on a few long rows.
struct sort_each_row {
  static bool serves(const row_order& w) { return w.size / w.length <= 32; }

  static void run(const row_order& w) {
    const sort_buffers& b = sort_buffers::of(w);
    for (std::int64_t start = 0; start < w.size; start += w.length) {
      run_cub([&](void* storage, std::size_t& bytes) {
        return cub::DeviceRadixSort::SortPairs(storage, bytes, w.x + start, b.sorted, b.positions, w.out + start,
                                               static_cast<int>(w.length));
      });
    }
  }
};

const peer<segmented_radix_sort, row_order> segmented_radix_sort_peer("cub");
const peer<segmented_sort, row_order> segmented_sort_peer("cub_segmented_sort");
const peer<sort_each_row, row_order> each_row_peer("cub_each_row");

}  // namespace
}  // namespace bench
