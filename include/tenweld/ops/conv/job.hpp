// A convolution as `run_conv` gets it, on either device.
#pragma once

#include <functional>

#include "tenweld/gemm/chain.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"
#include "tenweld/ops/conv/weight_forms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class T, device_tag Device>
struct conv_job {
  const char* op;
  const Device& device;
  const conv_problem& problem;
  conv_tensor<T> x;
  conv_weights<T> w;
  weight_forms<Device>* forms;                            ///< null for plain weights
  std::function<void(const storage<Device>&)> will_read;  ///< is told of each kept form
  activation on_input{};  ///< a back end that would rather not apply it does nothing, and returns false
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
