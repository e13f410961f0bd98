// Views of Thrust's vectors, and Thrust's algorithms on our elements, streams and memory. Needs nvcc.
#pragma once

#include "tenweld/interop/cub.hpp"
#include "tenweld/interop/iterator.hpp"
#include "tenweld/interop/span.hpp"

#if TENWELD_HAS_CUDA

#include <thrust/device_ptr.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/iterator_traits.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

/// Without a policy, Thrust picks its back end by this.
template <class Reader>
struct thrust::iterator_system<tenweld::element_iterator<Reader, tenweld::gpu>> {
  using type = thrust::device_system_tag;
};

namespace tenweld::inline v1 {
namespace detail {

template <class T>
struct memory_behind<thrust::device_ptr<T>> {
  using device = gpu;
  static T* raw(thrust::device_ptr<T> pointer) { return pointer.get(); }
};

inline namespace TENWELD_CONFIG_STREAM {

/// Thrust copies its allocator in device code too, so the storage is held in a table and not in a member.
template <device_tag Device>
struct thrust_scratch {
  using value_type = char;

  Device device;

  [[nodiscard]] char* allocate(std::size_t bytes) const {
    const storage_ptr<Device> block = detail::allocate(device, greater<std::size_t>(bytes, 1));
    const std::lock_guard guard(lock);
    lent.emplace(block->data(), block);
    return static_cast<char*>(block->data());
  }

  void deallocate(char* data, std::size_t /*bytes*/) const {
    std::unique_lock guard(lock);
    const auto freed = lent.extract(data);
    guard.unlock();
  }

 private:
  static inline std::mutex lock;
  static inline std::map<void*, storage_ptr<Device>> lent;
};

}  // namespace TENWELD_CONFIG_STREAM
}  // namespace detail

inline namespace TENWELD_CONFIG {

/// A row-major view of the memory at a thrust::device_ptr, which must outlive it.
template <class T, std::size_t Rank>
auto wrap(thrust::device_ptr<T> pointer, const std::array<std::int64_t, Rank>& shape, const gpu& device = {}) {
  return wrap(pointer.get(), shape, device);
}
template <class T, std::size_t Rank>
auto wrap(thrust::device_ptr<T> pointer, detail::braced_list<Rank> shape, const gpu& device = {}) {
  return wrap(pointer.get(), detail::to_array(shape), device);
}
template <class T>
auto wrap(thrust::device_ptr<T> pointer, detail::no_axes /*shape*/, const gpu& device = {}) {
  return wrap(pointer.get(), shape_t<0>{}, device);
}

/// Runs an algorithm on the device's stream, with scratch from its allocator or pool. The algorithm waits only if it
/// returns a result to the host. As `with_temp_storage` does, this clears an error left behind by unrelated code.
/// Throws state_error unless the GPU is the current one, which is where Thrust launches.
inline auto thrust_policy(const gpu& device) {
  constexpr const char* op = "thrust_policy";
  detail::set_aside_earlier_error(op);
  int current = 0;
  detail::check(op, "cudaGetDevice", cudaGetDevice(&current));
  if (current != device.ordinal) {
    detail::fail<state_error>(op, "Thrust would run on gpu ", current, "; call cudaSetDevice(", device.ordinal, ")");
  }
  return thrust::cuda::par_nosync(detail::thrust_scratch<gpu>{device}).on(detail::stream_of(device));
}

/// thrust::host, with scratch from the device's allocator. Thrust uses its own threads, if any.
inline auto thrust_policy(const cpu& device) { return thrust::host(detail::thrust_scratch<cpu>{device}); }

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1

#endif
