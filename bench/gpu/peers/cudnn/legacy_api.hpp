// The algorithm that cudnnFindConvolution...AlgorithmEx finds fastest.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "gpu/peers/cudnn/problem.hpp"

namespace bench::cudnn {

template <class Descriptor>
std::shared_ptr<Descriptor> create(cudnnStatus_t (*make)(Descriptor**), cudnnStatus_t (*destroy)(Descriptor*)) {
  Descriptor* made = nullptr;
  check(make(&made));
  return {made, destroy};
}

inline std::vector<int> as_ints(const extents& values) { return {values.begin(), values.end()}; }

class legacy_convolution {
 public:
  explicit legacy_convolution(const problem& p)
      : problem_(p),
        long_side_(describe_tensor(p, p.long_shape)),
        short_side_(describe_tensor(p, p.short_shape)),
        filter_(create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)),
        conv_(create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)) {
    check(cudnnSetFilterNdDescriptor(filter_.get(), p.type, p.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                                     static_cast<int>(p.filter_shape.size()), as_ints(p.filter_shape).data()));
    check(cudnnSetConvolutionNdDescriptor(conv_.get(), static_cast<int>(p.stride.size()), as_ints(p.padding).data(),
                                          as_ints(p.stride).data(), as_ints(p.dilation).data(), CUDNN_CROSS_CORRELATION,
                                          p.sum_type));
    check(cudnnSetConvolutionGroupCount(conv_.get(), static_cast<int>(p.groups)));
    check(cudnnSetConvolutionMathType(conv_.get(), p.math == conv_math::f32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH));
  }

  [[nodiscard]] implementation find_fastest() const {
    const role<cudnnTensorStruct> long_side{long_side_, &operands::long_side};
    const role<cudnnTensorStruct> short_side{short_side_, &operands::short_side};
    const role<cudnnFilterStruct> filter{filter_, &operands::filter};
    if (problem_.pass == conv_pass::forward) {
      return find<cudnnConvolutionBwdDataAlgoPerf_t>(cudnnFindConvolutionBackwardDataAlgorithmEx,
                                                     cudnnConvolutionBackwardData, filter, short_side, long_side);
    }
    if (problem_.pass == conv_pass::input_gradient) {
      return find<cudnnConvolutionFwdAlgoPerf_t>(cudnnFindConvolutionForwardAlgorithmEx, cudnnConvolutionForward,
                                                 long_side, filter, short_side);
    }
    return find<cudnnConvolutionBwdFilterAlgoPerf_t>(cudnnFindConvolutionBackwardFilterAlgorithmEx,
                                                     cudnnConvolutionBackwardFilter, long_side, short_side, filter);
  }

 private:
  using member = void* operands::*;

  template <class Descriptor>
  struct role {
    std::shared_ptr<Descriptor> descriptor;
    member data;
  };

  static std::shared_ptr<cudnnTensorStruct> describe_tensor(const problem& p, const extents& shape) {
    auto tensor = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    check(cudnnSetTensorNdDescriptor(tensor.get(), p.type, static_cast<int>(shape.size()), as_ints(shape).data(),
                                     as_ints(dense_strides(shape, p.channels_last)).data()));
    return tensor;
  }

  /// The three passes' functions differ only in which operands are `a`, `b` and `out`.
  template <class Timing, class Search, class Run, class A, class B, class Out>
  [[nodiscard]] implementation find(Search search, Run run, const A& a, const B& b, const Out& out) const {
    std::array<Timing, 32> timings{};  // Each algorithm may be there with and without tensor cores.
    int count = 0;
    const operands& first = problem_.sets.front();
    check(search(handle(), a.descriptor.get(), first.*a.data, b.descriptor.get(), first.*b.data, conv_.get(),
                 out.descriptor.get(), first.*out.data, static_cast<int>(timings.size()), &count, timings.data(),
                 workspace(), workspace_bytes));
    const Timing& best = timings.front();  // They are sorted by time, with the failures last.
    check(count > 0 ? best.status : CUDNN_STATUS_NOT_SUPPORTED);
    // The default math type would let float use tensor cores.
    if (problem_.math != conv_math::f32) check(cudnnSetConvolutionMathType(conv_.get(), best.mathType));
    return {"algorithm_" + std::to_string(best.algo),
            [p = problem_, conv = conv_, algorithm = best.algo, run, a, b, out] {
              const operands& set = p.sets[p.turns->next()];
              check(run(handle(), p.one(), a.descriptor.get(), set.*a.data, b.descriptor.get(), set.*b.data, conv.get(),
                        algorithm, workspace(), workspace_bytes, p.zero(), out.descriptor.get(), set.*out.data));
              return output{};
            }};
  }

  problem problem_;
  std::shared_ptr<cudnnTensorStruct> long_side_;
  std::shared_ptr<cudnnTensorStruct> short_side_;
  std::shared_ptr<cudnnFilterStruct> filter_;
  std::shared_ptr<cudnnConvolutionStruct> conv_;
};

}  // namespace bench::cudnn
