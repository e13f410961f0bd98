#include <unsupported/Eigen/CXX11/Tensor>

// NOLINTNEXTLINE(readability-non-const-parameter): it is written through the map
void compute(float* out, const float* a, const float* b, long size) {
  using input = Eigen::TensorMap<const Eigen::Tensor<float, 1>>;
  Eigen::TensorMap<Eigen::Tensor<float, 1>>(out, size) = input(a, size).tanh() * input(b, size) + 1.0F;
}
