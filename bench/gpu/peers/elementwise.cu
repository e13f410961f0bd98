#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/transform.h>
#include <thrust/zip_function.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "families/elementwise.hpp"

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

/// Divides only for the axes that are in use.
template <class T>
struct strided_sum_of {
  using real = std::conditional_t<sizeof(T) == 2, float, T>;
  static constexpr int rank = strided_sum<T>::rank;
  const T* b;
  unsigned extents[rank] = {};
  int strides[rank] = {};
  int first_axis = 0;

  explicit strided_sum_of(const strided_sum<T>& w) : b(w.b) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      extents[axis] = static_cast<unsigned>(w.shape[axis]);
      strides[axis] = static_cast<int>(w.b_strides[axis]);
    }
    while (first_axis + 1 < rank && extents[first_axis] == 1) ++first_axis;
  }

  __device__ T operator()(T a, unsigned i) const {
    int offset = 0;
#pragma unroll
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (axis == first_axis) offset += static_cast<int>(i) * strides[axis];
      if (axis <= first_axis) continue;
      offset += static_cast<int>(i % extents[axis]) * strides[axis];
      i /= extents[axis];
    }
    return static_cast<T>(static_cast<real>(a) + static_cast<real>(b[offset]));
  }
};

struct thrust_transform {
  static auto indices() { return thrust::counting_iterator<unsigned>(0); }

  static void run(const multiply_add& w) {
    const auto inputs = thrust::make_zip_iterator(w.a, w.b, w.c);
    thrust::transform(thrust::cuda::par_nosync, inputs, inputs + w.size, w.out,
                      thrust::make_zip_function(multiply_add_of{}));
  }

  static void run(const gelu& w) {
    thrust::transform(thrust::cuda::par_nosync, halves(w.x), halves(w.x) + w.size, halves(w.out), gelu_of{});
  }

  static void run(const channel_sigmoid& w) {
    const channel_sigmoid_of f{halves(w.scale), halves(w.bias), static_cast<unsigned>(w.channels),
                               static_cast<unsigned>(w.inner)};
    thrust::transform(thrust::cuda::par_nosync, halves(w.x), halves(w.x) + w.size, indices(), halves(w.out), f);
  }

  static void run(const normalize& w) {
    thrust::transform(thrust::cuda::par_nosync, indices(), indices() + w.size, w.out, normalized_at{w});
  }

  static void run(const transposed_sum& w) {
    thrust::transform(thrust::cuda::par_nosync, w.a, w.a + w.size, indices(), w.out,
                      transposed_sum_of{w.b, static_cast<unsigned>(w.side)});
  }

  static void run(const difference& w) {
    const __half* a = halves(w.a);
    thrust::transform(thrust::cuda::par_nosync, a + 1, a + 1 + w.size, a, halves(w.out), difference_of{});
  }

  template <class T>
  static void run(const strided_sum<T>& w) {
    thrust::transform(thrust::cuda::par_nosync, w.a, w.a + w.size, indices(), w.out, strided_sum_of<T>(w));
  }
};

__global__ void multiply_add_kernel(multiply_add w) {
  const unsigned i = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (i < w.size) w.out[i] = multiply_add_of{}(w.a[i], w.b[i], w.c[i]);
}

struct bare_kernel {
  static void run(const multiply_add& w) {
    multiply_add_kernel<<<static_cast<unsigned>((w.size + 255) / 256), 256>>>(w);
  }
};

const elementwise_peer<thrust_transform> thrust_peer("thrust");
const strided_peer<thrust_transform> strided_thrust_peer("thrust");
const peer<bare_kernel, multiply_add> bare_kernel_peer("bare_kernel");

}  // namespace
}  // namespace bench
