// Runs any fused_program on a GEMM's sums, inside a kernel that is compiled for it.
#pragma once

#include "tenweld/expr/terms.hpp"
#include "tenweld/gemm/gpu/epilogue_tensors.hpp"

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
struct epilogue_for<Sum, Fused, type_list<Outputs...>, type_list<Inputs...>, indices<Os...>, indices<Slots...>>
    : epilogue_tensors<Fused::tensor_count, sizeof...(Outputs),
                       16 / largest(4, int{sizeof(Outputs)}..., int{sizeof(Inputs)}...)> {
  using base = typename epilogue_for::epilogue_tensors;
  using base::is_per_channel;
  using base::tensor_count;
  using base::tensors;
  using program_type = typename Fused::program_type;

  program_type program;

  explicit epilogue_for(const Fused& fused) : program(fused.program) {
    for (int k = 0; k < program_type::operand_count; ++k) {
      if (const int slot = k - int{sizeof...(Outputs)}; slot < 0 || !is_sum(slot)) this->add(fused.operands[k]);
    }
  }

  /// Whether a kernel need locate anything in tensor `k`.
  [[nodiscard]] TENWELD_DEVICE static bool uses(int /*k*/) { return true; }

  /// If `wanted`, calls `visit(k, bits)` with the value in its compute type of each input that is per channel. It calls
  /// `meanwhile()` in any case, while they are on their way.
  template <class Meanwhile, class Visit>
  TENWELD_DEVICE void read_channel(int channel, bool wanted, const Meanwhile& meanwhile, const Visit& visit) const {
    const auto reads = [&](int slot) { return !is_sum(slot) && wanted && is_per_channel(tensor_of(slot)); };
    const tuple<unsigned_of_size<sizeof(Inputs)>...> values{
        {reads(Slots) ? this->template channel_value<Inputs>(is_sum(Slots) ? 0 : tensor_of(Slots), channel)
                      : unsigned_of_size<sizeof(Inputs)>{}}...};
    meanwhile();
    ((reads(Slots) ? visit(tensor_of(Slots), base::template decoded<Inputs>(item_at<Slots>(values))) : void()), ...);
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
  template <int Length, int Batch, class OffsetIn, class KeptAt = std::nullptr_t>
  TENWELD_DEVICE void finish_live(const vec<sizeof(Sum), Length> (&sums)[Batch], const bool (&live)[Batch], int axis,
                                  const OffsetIn& offset_in, const KeptAt& kept_at = nullptr) const {
    finish_vecs<false>(sums, live, axis, base::safe_offsets(live, offset_in), kept_at);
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
      results[i] = program_on_vecs<program_type, Length>::compute(
          program, decoded_vecs<Length>{{item_at<Slots>(inputs).vecs[i]}...});
    }
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (WritesAll || live[i]) (item_at<Os>(results[i]).write(targets[Os][i]), ...);
    }
  }

  template <int Length>
  using decoded_vecs = tuple<vec<sizeof(compute_t<Inputs>), Length>...>;
  template <int Length>
  using result_vecs = tuple<vec<sizeof(Outputs), Length>...>;

  template <class T, int Length, int Batch>
  using batch = typename base::template batch<T, Length, Batch>;

  TENWELD_HOST_DEVICE static constexpr bool is_sum(int slot) { return (Fused::sum_slots >> slot & 1) != 0; }
  TENWELD_HOST_DEVICE static constexpr int tensor_of(int slot) {
    return ((Slots < slot && !is_sum(Slots) ? 1 : 0) + ... + int{sizeof...(Outputs)});
  }

  template <int Slot, class T, int Length, int Batch, class OffsetIn, class KeptAt>
  TENWELD_DEVICE batch<T, Length, Batch> load(const vec<sizeof(Sum), Length> (&sums)[Batch], int axis,
                                              const OffsetIn& offset_in, const KeptAt& kept_at) const {
    if constexpr (is_sum(Slot)) {
      batch<T, Length, Batch> loaded;
#pragma unroll
      for (int i = 0; i < Batch; ++i) loaded.vecs[i] = sums[i];
      return loaded;
    } else {
      return this->template load_input<tensor_of(Slot), T, Length, Batch>(axis, offset_in, kept_at);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
