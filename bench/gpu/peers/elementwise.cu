#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/transform.h>
#include <thrust/zip_function.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#if __has_include(<cub/device/device_transform.cuh>)  // Older toolkits lack it.
#include <cub/device/device_transform.cuh>
#endif

#include "families/elementwise.hpp"
#include "gpu/device.hpp"

namespace bench {
namespace {

__half* halves(activation* elements) { return reinterpret_cast<__half*>(elements); }
const __half* halves(const activation* elements) { return reinterpret_cast<const __half*>(elements); }

// Like tenweld, these compute in float and round once. Their indices are 32-bit, which divide faster.

struct multiply_add_of {
  __device__ float operator()(float a, float b, float c) const { return (a * b) + c; }
};

struct gelu_of {
  __device__ __half operator()(__half value) const {
    const float x = __half2float(value);
    return __float2half(0.5F * x * (1 + tanhf(gelu::scale * (x + gelu::cubic * x * x * x))));
  }
};

struct channel_sigmoid_of {
  const __half* scale;
  const __half* bias;
  unsigned channels;
  unsigned inner;
  __device__ __half operator()(__half x, unsigned i) const {
    const unsigned channel = i / inner % channels;
    const float y = (__half2float(x) * __half2float(scale[channel])) + __half2float(bias[channel]);
    return __float2half(1 / (1 + expf(-y)));
  }
};

struct normalized_at {
  normalize w;
  __device__ float operator()(unsigned i) const {
    const auto pixels = static_cast<unsigned>(w.pixels);
    const unsigned plane = i / pixels;
    const unsigned channel = plane % 3;
    const std::uint8_t x = w.x[((plane - channel) * pixels) + (i % pixels * 3) + channel];
    return (static_cast<float>(x) - w.mean[channel]) / w.deviation[channel];
  }
};

struct transposed_sum_of {
  const float* b;
  unsigned side;
  __device__ float operator()(float a, unsigned i) const { return a + b[(i % side * side) + (i / side)]; }
};

struct difference_of {
  __device__ __half operator()(__half next, __half previous) const { return __hsub(next, previous); }
};

template <class T>
struct sum_of {
  using real = std::conditional_t<sizeof(T) == 2, float, T>;
  __device__ T operator()(T a, T b) const { return static_cast<T>(static_cast<real>(a) + static_cast<real>(b)); }
};

/// For a workload that uses only its last `Rank` axes.
template <class T, int Rank>
struct strided_sum_of {
  const T* b;
  unsigned extents[Rank] = {};
  int strides[Rank] = {};

  explicit strided_sum_of(const strided_sum<T>& w) : b(w.b) {
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      extents[axis] = static_cast<unsigned>(w.shape[w.shape.size() - Rank + axis]);
      strides[axis] = static_cast<int>(w.b_strides[w.shape.size() - Rank + axis]);
    }
  }

  __device__ T operator()(T a, unsigned i) const {
    int offset = 0;
#pragma unroll
    for (int axis = Rank - 1; axis > 0; --axis) {
      offset += static_cast<int>(i % extents[axis]) * strides[axis];
      i /= extents[axis];
    }
    return sum_of<T>{}(a, b[offset + (static_cast<int>(i) * strides[0])]);
  }
};

struct with_thrust {
  template <class T, class F, class First, class... Rest>
  static void transform(T* out, std::int64_t size, F f, First first, Rest... rest) {
    if constexpr (sizeof...(rest) < 2) {
      thrust::transform(thrust::cuda::par_nosync, first, first + size, rest..., out, f);
    } else {
      transform(out, size, thrust::make_zip_function(f), thrust::make_zip_iterator(first, rest...));
    }
  }
};

/// Each workload as one call of `Library::transform(out, size, f, inputs...)`.
template <class Library>
struct transforms {
  static auto indices() { return thrust::counting_iterator<unsigned>(0); }

  static void run(const multiply_add& w) { Library::transform(w.out, w.size, multiply_add_of{}, w.a, w.b, w.c); }

  static void run(const gelu& w) { Library::transform(halves(w.out), w.size, gelu_of{}, halves(w.x)); }

  static void run(const channel_sigmoid& w) {
    const channel_sigmoid_of f{halves(w.scale), halves(w.bias), static_cast<unsigned>(w.channels),
                               static_cast<unsigned>(w.inner)};
    Library::transform(halves(w.out), w.size, f, halves(w.x), indices());
  }

  static void run(const normalize& w) { Library::transform(w.out, w.size, normalized_at{w}, indices()); }

  static void run(const transposed_sum& w) {
    Library::transform(w.out, w.size, transposed_sum_of{w.b, static_cast<unsigned>(w.side)}, w.a, indices());
  }

  static void run(const difference& w) {
    Library::transform(halves(w.out), w.size, difference_of{}, halves(w.a) + 1, halves(w.a));
  }

  template <class T>
  static void run(const strided_sum<T>& w) {
    const auto by_index = [&](auto f) { Library::transform(w.out, w.size, f, w.a, indices()); };
    const std::int64_t columns = w.shape.back();
    if (w.size == columns && w.b_strides.back() == 1) return Library::transform(w.out, w.size, sum_of<T>{}, w.a, w.b);
    if (w.size == columns) return by_index(strided_sum_of<T, 1>(w));
    if (w.size == w.shape.end()[-2] * columns) return by_index(strided_sum_of<T, 2>(w));
    by_index(strided_sum_of<T, strided_sum<T>::rank>(w));
  }
};

#if __has_include(<cub/device/device_transform.cuh>)
/// Thrust promises a functor its arguments' addresses. CUB does not, and so may fetch them with the copy engine.
struct with_cub {
  template <class T, class F, class... Inputs>
  static void transform(T* out, std::int64_t size, F f, Inputs... inputs) {
    check(cub::DeviceTransform::Transform(cuda::std::make_tuple(inputs...), out, static_cast<int>(size), f));
  }
};

const elementwise_peer<transforms<with_cub>> cub_peer("cub");
const strided_peer<transforms<with_cub>> strided_cub_peer("cub");
#endif

__global__ void multiply_add_kernel(multiply_add w) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < w.size) w.out[i] = multiply_add_of{}(w.a[i], w.b[i], w.c[i]);
}

struct bare_kernel {
  static void run(const multiply_add& w) {
    multiply_add_kernel<<<static_cast<unsigned>((w.size + 255) / 256), 256>>>(w);
  }
};

const elementwise_peer<transforms<with_thrust>> thrust_peer("thrust");
const strided_peer<transforms<with_thrust>> strided_thrust_peer("thrust");
const peer<bare_kernel, multiply_add> bare_kernel_peer("bare_kernel");

}  // namespace
}  // namespace bench
