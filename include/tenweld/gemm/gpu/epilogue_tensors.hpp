// The tensors that an epilogue writes and reads, as kernels find their way in them.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/gemm/problem.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// The Outputs, and then the inputs that are not the sums. Where the memory allows, they move in vecs of Length.
template <int Count, int Outputs, int Length>
struct epilogue_tensors {
  static constexpr int length = Length;
  static constexpr int tensor_count = Count;

  struct strided {
    std::byte* data;
    std::int64_t strides[gemm_rank];
    std::int64_t element_size;
  };

  strided tensors[Count] = {};
  int used = 0;                     ///< of the tensors; any others repeat nothing
  std::uint32_t per_channel = ~0U;  ///< a bit for each input that is the same at all positions, as a bias is

  void add(const operand& x) {
    tensors[used] = {x.data, {}, x.element_size};
    for (int axis = 0; axis < gemm_rank; ++axis) tensors[used].strides[axis] = x.strides[axis];
    if ((x.strides[0] | x.strides[1] | x.strides[2] | x.strides[batch_axis]) != 0) per_channel &= ~(1U << used);
    ++used;
  }

  [[nodiscard]] TENWELD_DEVICE bool is_per_channel(int k) const { return k >= Outputs && (per_channel >> k & 1) != 0; }

  /// Whether each tensor either repeats along `axis`, or has aligned vecs that start at the multiples of `length`.
  [[nodiscard]] bool allows_vecs_along(int axis) const {
    for (const strided& x : tensors) {
      if (x.strides[axis] == 0) continue;
      auto bits = reinterpret_cast<std::intptr_t>(x.data);
      for (int other = 0; other < gemm_rank; ++other) bits |= other == axis ? 0 : x.strides[other];
      if (x.strides[axis] != x.element_size || bits % (length * x.element_size) != 0) return false;
    }
    return true;
  }

 protected:
  template <class T, int Steps>
  using decoded_vec = vec<sizeof(compute_t<T>), Steps>;

  template <class T, int Steps, int Batch>
  struct batch {
    decoded_vec<T, Steps> vecs[Batch];
  };

  template <class T>
  TENWELD_DEVICE static auto decoded(unsigned_of_size<sizeof(T)> bits) {
    return to_bits<compute_t<T>>(from_bits<T>(bits));
  }

  template <class T>
  [[nodiscard]] TENWELD_DEVICE unsigned_of_size<sizeof(T)> channel_value(int k, int channel) const {
    return global<unsigned_of_size<sizeof(T)>>(tensors[k].data + channel * tensors[k].strides[channel_axis]);
  }

  /// Of input K, with the arguments of an epilogue's `finish`.
  template <int K, class T, int Steps, int Batch, class OffsetIn, class KeptAt>
  [[nodiscard]] TENWELD_DEVICE batch<T, Steps, Batch> load_input(int axis, const OffsetIn& offset_in,
                                                                 const KeptAt& kept_at) const {
    batch<T, Steps, Batch> loaded;
    if constexpr (!std::is_null_pointer_v<KeptAt>) {
      if (is_per_channel(K)) {
#pragma unroll
        for (int i = 0; i < Batch; ++i) {
          loaded.vecs[i] = *reinterpret_cast<const decoded_vec<T, Steps>*>(kept_at(K, i, int{sizeof(compute_t<T>)}));
        }
        return loaded;
      }
    }
    using part = vec<sizeof(T), Steps>;
    std::byte* sources[Batch];
    part stored[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) sources[i] = tensors[K].data + offset_in(K, i);
    if (Steps == 1 || tensors[K].strides[axis] == 0) {
#pragma unroll
      for (int i = 0; i < Batch; ++i) stored[i] = part::repeating(global<typename part::item>(sources[i]));
    } else {
#pragma unroll
      for (int i = 0; i < Batch; ++i) stored[i] = part::read(sources[i]);
    }
#pragma unroll
    for (int i = 0; i < Batch * Steps; ++i)
      loaded.vecs[i / Steps].put(i % Steps, decoded<T>(stored[i / Steps].get(i % Steps)));
    return loaded;
  }

  /// `offset_in`, where an input's vecs that are not `live` are its first.
  template <int Batch, class OffsetIn>
  TENWELD_DEVICE static auto safe_offsets(const bool (&live)[Batch], const OffsetIn& offset_in) {
    return [&](int k, int i) {
      const std::int64_t offset = offset_in(k, i);
      return k < Outputs || live[i] ? offset : 0;
    };
  }
};

/// For the part of the output from `start` on.
template <class Epilogue>
Epilogue starting_at(const std::int64_t (&start)[gemm_rank], Epilogue epilogue) {
  for (auto& x : epilogue.tensors) x.data += offset_of(start, x.strides);
  return epilogue;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
