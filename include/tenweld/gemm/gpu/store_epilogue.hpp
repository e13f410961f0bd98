// The epilogue that writes the sums as they are. Its interface is that of epilogue_for.
#pragma once

#include "tenweld/gemm/gpu/activation.hpp"
#include "tenweld/gemm/gpu/epilogue_tensors.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// To a tensor of T, or of the type of its sums. One kernel thus serves for results and for partial sums.
template <class T, int Length, int Batch, class OffsetOf>
TENWELD_DEVICE void store_values(std::byte* first, std::int64_t element_size, const compute_t<T>* values,
                                 const bool (&live)[Batch], const OffsetOf& offset_of) {
  std::byte* targets[Batch];
#pragma unroll
  for (int i = 0; i < Batch; ++i) targets[i] = first + offset_of(0, i);
  const auto store_as = [&]<class Stored>(std::type_identity<Stored> /*type*/) {
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      const auto results = encoded<Stored, Length>(values + i * Length);
      if (live[i]) results.write(targets[i]);
    }
  };
  if (!short_floating<T> || element_size == sizeof(T)) return store_as(std::type_identity<T>{});
  store_as(std::type_identity<compute_t<T>>{});
}

template <class T>
struct store_epilogue : epilogue_tensors<1, 1, 16 / sizeof(compute_t<T>)> {
  static constexpr bool computes = false;

  explicit store_epilogue(const operand& output) { this->add(output); }

  template <int Length, int Batch, class OffsetIn>
  TENWELD_DEVICE void finish_live(const vec<sizeof(compute_t<T>), Length> (&sums)[Batch], const bool (&live)[Batch],
                                  int /*axis*/, const OffsetIn& offset_in) const {
    compute_t<T> values[Batch * Length];
    memcpy(values, sums, sizeof(values));
    store_values<T, Length>(this->tensors[0].data, this->tensors[0].element_size, values, live, offset_in);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
