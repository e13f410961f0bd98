// Runs a fused_program on a GEMM's sums, inside its kernel.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/gemm/problem.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class Sum, class Fused, class Outputs = typename Fused::program_type::outputs,
          class Inputs = typename Fused::program_type::inputs, class OutputIndices = indices_below<Outputs::size>,
          class Slots = indices_below<Inputs::size>>
struct epilogue_for;

template <class Sum, class Fused, class... Outputs, class... Inputs, int... Os, int... Slots>
struct epilogue_for<Sum, Fused, type_list<Outputs...>, type_list<Inputs...>, indices<Os...>, indices<Slots...>> {
  using program_type = typename Fused::program_type;

  /// Of a vec, where the memory allows vecs.
  static constexpr int length = 16 / largest(4, int{sizeof(Outputs)}..., int{sizeof(Inputs)}...);
  /// The outputs, and then the inputs that are not the sums.
  static constexpr int tensor_count = Fused::tensor_count;

  struct strided {
    std::byte* data;
    std::int64_t strides[gemm_rank];
    std::int64_t element_size;
  };

  program_type program;
  strided tensors[tensor_count];
  std::uint32_t per_channel = 0;  ///< a bit for each input that is the same at all positions, as a bias is

  /// For the part of the output from `start` on.
  explicit epilogue_for(const Fused& fused, const std::int64_t (&start)[gemm_rank] = {}) : program(fused.program) {
    strided* next = tensors;
    for (int k = 0; k < program_type::operand_count; ++k) {
      if (const int slot = k - int{sizeof...(Outputs)}; slot >= 0 && is_sum(slot)) continue;
      const operand& x = fused.operands[k];
      *next = {x.data + offset_of(start, x.strides), {}, x.element_size};
      for (int axis = 0; axis < gemm_rank; ++axis) next->strides[axis] = x.strides[axis];
      const bool moves = (x.strides[0] | x.strides[1] | x.strides[2] | x.strides[batch_axis]) != 0;
      if (k >= int{sizeof...(Outputs)} && !moves) per_channel |= 1U << (next - tensors);
      ++next;
    }
  }

  [[nodiscard]] TENWELD_DEVICE bool is_per_channel(int k) const {
    return k >= int{sizeof...(Outputs)} && (per_channel >> k & 1) != 0;
  }

  /// If `wanted`, calls `visit(k, bits)` with the value in its compute type of each input that is per channel. It calls
  /// `meanwhile()` in any case, while they are on their way.
  template <class Meanwhile, class Visit>
  TENWELD_DEVICE void read_channel(int channel, bool wanted, const Meanwhile& meanwhile, const Visit& visit) const {
    const auto reads = [&](int slot) { return !is_sum(slot) && wanted && is_per_channel(tensor_of(slot)); };
    const tuple<unsigned_of_size<sizeof(Inputs)>...> values{
        {reads(Slots) ? channel_value<Slots, Inputs>(channel) : unsigned_of_size<sizeof(Inputs)>{}}...};
    meanwhile();
    ((reads(Slots) ? visit(tensor_of(Slots), decoded<Inputs>(item_at<Slots>(values))) : void()), ...);
  }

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

  /// Whether the program does more than store the sums.
  static constexpr bool computes = program_type::cost > 1 || tensor_count > int{sizeof...(Outputs)};

  /// Finishes Batch vecs along `axis`. If the program `computes`, a vec that is not `live` must repeat one that is,
  /// since a branch for each would keep their instructions from overlapping. Vec `i` is `offset_in(k, i)` bytes into
  /// tensor `k`. A caller that has kept what `read_channel` gave finds it with `kept_at(k, i, item_size)`.
  template <int Length, int Batch, class OffsetIn, class KeptAt = std::nullptr_t>
  TENWELD_DEVICE void finish(const vec<sizeof(Sum), Length> (&sums)[Batch], const bool (&live)[Batch], int axis,
                             const OffsetIn& offset_in, const KeptAt& kept_at = nullptr) const {
    finish_vecs<computes>(sums, live, axis, offset_in, kept_at);
  }

  /// Likewise, where the vecs that are not `live` may have any offsets and sums.
  template <int Length, int Batch, class OffsetIn>
  TENWELD_DEVICE void finish_live(const vec<sizeof(Sum), Length> (&sums)[Batch], const bool (&live)[Batch], int axis,
                                  const OffsetIn& offset_in) const {
    const auto safe_offset_in = [&](int k, int i) {
      const std::int64_t offset = offset_in(k, i);
      return k < int{sizeof...(Outputs)} || live[i] ? offset : 0;
    };
    finish_vecs<false>(sums, live, axis, safe_offset_in, nullptr);
  }

 private:
  template <bool WritesAll, int Length, int Batch, class OffsetIn, class KeptAt>
  TENWELD_DEVICE void finish_vecs(const vec<sizeof(Sum), Length> (&sums)[Batch], const bool (&live)[Batch], int axis,
                                  const OffsetIn& offset_in, const KeptAt& kept_at) const {
    std::byte* targets[sizeof...(Outputs)][Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) ((targets[Os][i] = tensors[Os].data + offset_in(Os, i)), ...);
    const tuple<batch<Inputs, Length, Batch>...> inputs{{load<Slots, Inputs>(sums, axis, offset_in, kept_at)}...};
    result_vecs<Length> results[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (!WritesAll && program_type::cost >= functor_cost && !live[i]) continue;
      const decoded_vecs<Length> given{{item_at<Slots>(inputs).vecs[i]}...};
#pragma unroll
      for (int at = 0; at < Length; ++at) {
        const step<Length> own{given, results[i], at};
        program.run(own, own);
      }
    }
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (WritesAll || live[i]) (item_at<Os>(results[i]).write(targets[Os][i]), ...);
    }
  }

  template <class T, int Length>
  using decoded_vec = vec<sizeof(compute_t<T>), Length>;
  template <int Length>
  using decoded_vecs = tuple<decoded_vec<Inputs, Length>...>;
  template <int Length>
  using result_vecs = tuple<vec<sizeof(Outputs), Length>...>;

  template <class T, int Length, int Batch>
  struct batch {
    decoded_vec<T, Length> vecs[Batch];
  };

  /// The program's Source and Sink.
  template <int Length>
  struct step {
    template <class T>
    using value = lane<T>;

    const decoded_vecs<Length>& inputs;
    result_vecs<Length>& results;
    int at;

    template <int Slot, class T>
    [[nodiscard]] TENWELD_DEVICE auto read() const {
      return from_bits<compute_t<T>>(item_at<Slot>(inputs).get(at));
    }
    template <int Index, class T>
    TENWELD_DEVICE void write(lane<compute_t<T>> x) const {
      item_at<Index>(results).put(at, to_bits<T>(x));
    }
  };

  TENWELD_HOST_DEVICE static constexpr bool is_sum(int slot) { return (Fused::sum_slots >> slot & 1) != 0; }
  TENWELD_HOST_DEVICE static constexpr int tensor_of(int slot) {
    return ((Slots < slot && !is_sum(Slots) ? 1 : 0) + ... + int{sizeof...(Outputs)});
  }

  template <class T>
  TENWELD_DEVICE static auto decoded(unsigned_of_size<sizeof(T)> bits) {
    return to_bits<compute_t<T>>(from_bits<T>(bits));
  }

  template <int Slot, class T>
  [[nodiscard]] TENWELD_DEVICE unsigned_of_size<sizeof(T)> channel_value(int channel) const {
    const strided& x = tensors[is_sum(Slot) ? 0 : tensor_of(Slot)];
    return global<unsigned_of_size<sizeof(T)>>(x.data + channel * x.strides[channel_axis]);
  }

  template <int Slot, class T, int Length, int Batch, class OffsetIn, class KeptAt>
  TENWELD_DEVICE batch<T, Length, Batch> load(const vec<sizeof(Sum), Length> (&sums)[Batch], int axis,
                                              const OffsetIn& offset_in, const KeptAt& kept_at) const {
    batch<T, Length, Batch> loaded;
    if constexpr (is_sum(Slot)) {
#pragma unroll
      for (int i = 0; i < Batch; ++i) loaded.vecs[i] = sums[i];
    } else {
      constexpr int k = tensor_of(Slot);
      if constexpr (!std::is_null_pointer_v<KeptAt>) {
        if (is_per_channel(k)) {
#pragma unroll
          for (int i = 0; i < Batch; ++i) {
            loaded.vecs[i] = *reinterpret_cast<const decoded_vec<T, Length>*>(kept_at(k, i, int{sizeof(compute_t<T>)}));
          }
          return loaded;
        }
      }
      using part = vec<sizeof(T), Length>;
      std::byte* sources[Batch];
      part stored[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) sources[i] = tensors[k].data + offset_in(k, i);
      if (Length == 1 || tensors[k].strides[axis] == 0) {
#pragma unroll
        for (int i = 0; i < Batch; ++i) stored[i] = part::repeating(global<typename part::item>(sources[i]));
      } else {
#pragma unroll
        for (int i = 0; i < Batch; ++i) stored[i] = part::read(sources[i]);
      }
#pragma unroll
      for (int i = 0; i < Batch * Length; ++i) {
        loaded.vecs[i / Length].put(i % Length, decoded<T>(stored[i / Length].get(i % Length)));
      }
    }
    return loaded;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
