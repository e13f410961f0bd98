#include "kernels.hpp"
#include "tenweld/where.hpp"

namespace extension {

template <class T>
void gated_gelu(const gpu_view<T, 2>& out, const gpu_view<const T, 2>& x, const gpu_view<const T, 1>& bias,
                const gpu_view<const T, 2>& gate) {
  out = tw::gelu(x + bias) * gate;
}

tw::tensor<std::int64_t, 2, tw::gpu> outliers(const gpu_view<const float, 2>& x, float limit) {
  return tw::where(tw::abs(x) > limit);
}

template void gated_gelu(const gpu_view<float, 2>&, const gpu_view<const float, 2>&, const gpu_view<const float, 1>&,
                         const gpu_view<const float, 2>&);
template void gated_gelu(const gpu_view<tw::bfloat16, 2>&, const gpu_view<const tw::bfloat16, 2>&,
                         const gpu_view<const tw::bfloat16, 1>&, const gpu_view<const tw::bfloat16, 2>&);

}  // namespace extension
