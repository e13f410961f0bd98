// Registers the kernels as torch.ops.tenweld_example. They work in place on torch's tensors, whatever the strides, on
// its current stream, with memory from its caching allocator. tenweld's errors reach Python as RuntimeError.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <algorithm>
#include <cstddef>

#include "kernels.hpp"

namespace extension {
namespace {

struct caching_allocator : tw::allocator {
  void* allocate(std::size_t bytes, cudaStream_t stream) override {
    return c10::cuda::CUDACachingAllocator::raw_alloc_with_stream(bytes, stream);
  }
  void deallocate(void* pointer, std::size_t /*bytes*/, cudaStream_t /*stream*/) override {
    c10::cuda::CUDACachingAllocator::raw_delete(pointer);
  }
};

tw::gpu tag_for(const at::Tensor& t) {
  static auto* const memory = new caching_allocator;  // never destroyed: a result may outlive this library's statics
  const c10::DeviceIndex ordinal = t.device().index();
  return {.ordinal = ordinal, .stream = c10::cuda::getCurrentCUDAStream(ordinal).stream(), .allocator = memory};
}

/// `type` is torch's name for T.
template <class T, int Rank>
gpu_view<T, Rank> view_of(const at::Tensor& t, at::ScalarType type) {
  TORCH_CHECK(t.is_cuda() && t.scalar_type() == type && t.dim() == Rank, "expected a CUDA tensor of ", type,
              " with rank ", Rank, ", but got ", t.toString(), " with shape ", t.sizes());
  tw::shape_t<Rank> shape{};
  tw::shape_t<Rank> strides{};
  std::ranges::copy(t.sizes(), shape.begin());
  std::ranges::copy(t.strides(), strides.begin());
  return tw::wrap(static_cast<T*>(t.data_ptr()), shape, strides, tag_for(t));
}

template <class T>
at::Tensor gated_gelu_of(const at::Tensor& x, const at::Tensor& bias, const at::Tensor& gate, at::ScalarType type) {
  const auto input = view_of<const T, 2>(x, type);
  at::Tensor out = at::empty(x.sizes(), x.options());
  gated_gelu(view_of<T, 2>(out, type), input, view_of<const T, 1>(bias, type), view_of<const T, 2>(gate, type));
  return out;
}

at::Tensor gated_gelu_op(const at::Tensor& x, const at::Tensor& bias, const at::Tensor& gate) {
  return x.scalar_type() == at::kBFloat16 ? gated_gelu_of<tw::bfloat16>(x, bias, gate, at::kBFloat16)
                                          : gated_gelu_of<float>(x, bias, gate, at::kFloat);
}

/// The result's size is not known beforehand, so tenweld allocates it and torch borrows it.
at::Tensor outliers_op(const at::Tensor& x, double limit) {
  auto found = outliers(view_of<const float, 2>(x, at::kFloat), static_cast<float>(limit));
  const auto options = x.options().dtype(at::kLong);
  if (found.size() == 0) return at::empty(found.shape(), options);
  return at::from_blob(found.data(), found.shape(), [kept = tw::view(found)](void* /*data*/) {}, options);
}

}  // namespace

TORCH_LIBRARY(tenweld_example, library) {
  library.def("gated_gelu(Tensor x, Tensor bias, Tensor gate) -> Tensor");
  library.def("outliers(Tensor x, float limit) -> Tensor");
}

TORCH_LIBRARY_IMPL(tenweld_example, CUDA, library) {
  library.impl("gated_gelu", &gated_gelu_op);
  library.impl("outliers", &outliers_op);
}

}  // namespace extension
