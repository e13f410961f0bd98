// CUB reduces and scans only runs of an iterator, so other axes reach it through one that reorders x.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cstddef>
#include <cstdint>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cuda/std/functional>
#include <map>

#include "families/axes.hpp"
#include "gpu/peers/temporary_storage.hpp"

namespace bench {
namespace {

template <class F>
auto sequence(F f) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int>(0), f);
}

struct multiple_of {
  int factor;
  __host__ __device__ int operator()(int i) const { return i * factor; }
};

struct quotient_by {
  int divisor;
  __host__ __device__ int operator()(int i) const { return i / divisor; }
};

struct exp_of {
  __host__ __device__ float operator()(float x) const { return expf(x); }
};

/// Reads [outer, middle, inner] as [middle, outer, inner].
struct middle_axis_first {
  const float* x;
  int outer, middle, inner;
  __host__ __device__ float operator()(int i) const {
    return x[(i / inner % outer * middle + i / inner / outer) * inner + i % inner];
  }
};

struct keep_index {
  const cub::KeyValuePair<int, float>* found;
  std::int64_t* out;
  __host__ __device__ void operator()(std::int64_t i) const { out[i] = found[i].key; }
};

struct add_quadruples {
  __host__ __device__ float4 operator()(float4 a, float4 b) const {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
  }
};

struct cub_peer {
  /// A segmented reduction gives a segment one block, so a few long ones must go through the whole-device one.
  template <class T, class Add>
  static void sum_all(const along_axes<float>& w, std::int64_t count, Add add) {
    run_cub([&](void* storage, std::size_t& bytes) {
      return cub::DeviceReduce::Reduce(storage, bytes, reinterpret_cast<const T*>(w.x), reinterpret_cast<T*>(w.out),
                                       static_cast<int>(count), add, T{});
    });
  }

  template <class Workload, class Values>
  static void sum_runs(const Workload& w, Values values, std::int64_t length) {
    const auto starts = sequence(multiple_of{static_cast<int>(length)});
    run_cub([&](void* storage, std::size_t& bytes) {
      return cub::DeviceSegmentedReduce::Sum(storage, bytes, values, w.out, w.size, starts, starts + 1);
    });
  }

  template <class Workload>
  static void sum_middle_axis(const Workload& w, std::int64_t outer, std::int64_t inner) {
    sum_runs(
        w, sequence(middle_axis_first{w.x, static_cast<int>(outer), static_cast<int>(w.size), static_cast<int>(inner)}),
        outer * inner);
  }

  static void run(const row_sums& w) {
    if (w.rows > 1) return sum_runs(w, w.x, w.columns);
    sum_all<float>(w, w.columns, cuda::std::plus<>{});
  }
  static void run(const row_sums_of_exp& w) { sum_runs(w, thrust::make_transform_iterator(w.x, exp_of{}), w.columns); }
  static void run(const column_sums& w) {
    if (w.columns == 1) return sum_all<float>(w, w.rows, cuda::std::plus<>{});
    if (w.columns == 4) return sum_all<float4>(w, w.rows, add_quadruples{});
    sum_middle_axis(w, w.rows, 1);
  }
  static void run(const channel_sums& w) { sum_middle_axis(w, w.images, w.columns); }

  static void run(const row_argmax& w) {
    const auto starts = sequence(multiple_of{static_cast<int>(w.columns)});
    using found = cub::KeyValuePair<int, float>;
    static std::map<std::int64_t, found*> made;
    found*& out = made[w.size];
    if (out == nullptr) out = static_cast<found*>(allocate(8 * w.size));
    run_cub([&](void* storage, std::size_t& bytes) {
      return cub::DeviceSegmentedReduce::ArgMax(storage, bytes, w.x, out, w.size, starts, starts + 1);
    });
    for_each_index(w.size, keep_index{out, w.out});
  }

  static void run(const row_cumsum& w) {
    const auto rows = sequence(quotient_by{static_cast<int>(w.columns)});
    run_cub([&](void* storage, std::size_t& bytes) {
      return cub::DeviceScan::InclusiveSumByKey(storage, bytes, rows, w.x, w.out, static_cast<int>(w.size));
    });
  }
};

const axes_peer<cub_peer> the_cub_peer("cub");

}  // namespace
}  // namespace bench
