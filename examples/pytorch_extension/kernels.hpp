// What the binding calls. Neither side includes the other's heavy headers: torch's stay out of nvcc.
#pragma once

#include <cstdint>

#include "tenweld/tensor.hpp"

namespace extension {

namespace tw = tenweld;

template <class T, int Rank>
using gpu_view = tw::view<T, Rank, tw::gpu>;

/// out = gelu(x + bias) * gate, in one kernel. T is float or bfloat16.
template <class T>
void gated_gelu(const gpu_view<T, 2>& out, const gpu_view<const T, 2>& x, const gpu_view<const T, 1>& bias,
                const gpu_view<const T, 2>& gate);

/// The [count, 2] coordinates of the elements further than `limit` from zero. Waits for the count.
tw::tensor<std::int64_t, 2, tw::gpu> outliers(const gpu_view<const float, 2>& x, float limit);

}  // namespace extension
