// A program bound to its operands: what every fused kernel takes as its parameter.
#pragma once

#include "tenweld/backend/gpu/lane.hpp"
#include "tenweld/backend/gpu/vec.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/loop.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T>
TENWELD_DEVICE auto from_bits(unsigned_of_size<sizeof(T)> bits) {
  if constexpr (std::same_as<T, bool>) {
    return lane<bool>(bits != 0);
  } else if constexpr (std::same_as<T, address_input>) {
    return reinterpret<std::int64_t>(lane<std::uint64_t>(bits));
  } else if constexpr (short_floating<T>) {
    return decode<T>(lane<std::uint16_t>(bits));
  } else {
    return lane<T>(bit_cast<T>(bits));
  }
}

template <class T>
TENWELD_DEVICE unsigned_of_size<sizeof(T)> to_bits(lane<compute_t<T>> x) {
  if constexpr (std::same_as<T, bool>) {
    return x.value ? 1 : 0;
  } else if constexpr (short_floating<T>) {
    return encode<T>(x).value;
  } else {
    return bit_cast<unsigned_of_size<sizeof(T)>>(x.value);
  }
}

template <access Access, class T, int Length>
TENWELD_DEVICE vec<sizeof(T), Length> load_input(const device_operand& x, const geometry& shape, const location& at) {
  if constexpr (std::same_as<T, address_input>) {
    std::byte* first = x.address(shape, at);
    vec<sizeof(T), Length> addresses;
#pragma unroll
    for (std::uint32_t i = 0; i < Length; ++i) {
      addresses.put(i, reinterpret_cast<std::uintptr_t>(
                           edge_address<access::strided, 8>(x, shape, at, first, lesser(i, at.length - 1))));
    }
    return addresses;
  } else {
    return load<Access, sizeof(T), Length>(x, shape, at);
  }
}

/// One step of a tuple of vecs, as a program's Sink.
template <class Vecs>
struct vec_sink {
  Vecs& vecs;
  int i;

  template <int Index, class T>
  TENWELD_DEVICE void write(lane<compute_t<T>> x) {
    item_at<Index>(vecs).put(i, to_bits<T>(x));
  }
};

/// A program on Length steps whose inputs are loaded.
template <class Program, int Length>
struct program_on_vecs {
  template <class... Ts>
  static auto vecs_of(type_list<Ts...>) -> tuple<vec<sizeof(Ts), Length>...>;
  using input_vecs = decltype(vecs_of(typename Program::inputs{}));
  using output_vecs = decltype(vecs_of(typename Program::outputs{}));

  /// One step of loaded vecs, as a program's Source. A vec may already have its input's compute type.
  template <class Vecs>
  struct step_of {
    template <class T>
    using value = lane<T>;

    const Vecs& vecs;
    int i;

    template <int Slot, class T>
    TENWELD_NODISCARD TENWELD_DEVICE auto read() const {
      const auto bits = item_at<Slot>(vecs).get(i);
      return from_bits<std::conditional_t<sizeof(bits) == sizeof(T), T, compute_t<T>>>(bits);
    }
  };

  template <class Vecs>
  TENWELD_DEVICE static output_vecs compute(const Program& program, const Vecs& vecs) {
    output_vecs results;
#pragma unroll
    for (int i = 0; i < Length; ++i) {
      vec_sink<output_vecs> sink{results, i};
      program.run(step_of<Vecs>{vecs, i}, sink);
    }
    return results;
  }
};

/// Out of line, so that all programs share it.
[[gnu::noinline]] inline void bind_operands(const loop& nest, geometry& shape, device_operand* operands, int count) {
  shape = geometry(nest);
  for (int k = 0; k < count; ++k) operands[k] = device_operand(nest.operands[k], nest);
}

template <class Program, class Outputs = typename Program::outputs, class Inputs = typename Program::inputs,
          class OutputIndices = indices_below<Outputs::size>, class Slots = indices_below<Inputs::size>>
struct evaluator;

template <class Program, class... Outputs, class... Inputs, int... Os, int... Slots>
struct evaluator<Program, type_list<Outputs...>, type_list<Inputs...>, indices<Os...>, indices<Slots...>> {
  static constexpr int first_input = sizeof...(Outputs);
  static constexpr int input_count = sizeof...(Inputs);
  /// The steps in a vec.
  static constexpr int length = 16 / largest(1, int{sizeof(Outputs)}..., int{sizeof(Inputs)}...);

  template <class T>
  using vec_of = vec<sizeof(T), length>;
  using on_vecs = program_on_vecs<Program, length>;
  using input_vecs = typename on_vecs::input_vecs;

  Program program;
  geometry shape;
  device_operand operands[Program::operand_count];

  evaluator(const Program& bound, const loop& nest) : program(bound) {
    bind_operands(nest, shape, operands, Program::operand_count);
  }

  /// Whether vecs that start at multiples of `length` allow access::dense for the operands from `first` on.
  [[nodiscard]] bool is_dense_from(int first) const {
    constexpr std::uintptr_t vec_bytes[] = {vec_of<Outputs>::bytes..., vec_of<Inputs>::bytes...};
    bool dense = true;
    for (int k = first; k < Program::operand_count; ++k) {
      dense = dense && operands[k].along_row == pattern::dense &&
              reinterpret_cast<std::uintptr_t>(operands[k].data) % vec_bytes[k] == 0;
    }
    return dense;
  }

  /// A function of one tensor, written out, names it many times. That is worth a kernel of its own.
  static constexpr bool may_be_single =
      input_count >= 3 && largest(0, int{sizeof(Inputs)}...) * input_count == (0 + ... + int{sizeof(Inputs)});

  [[nodiscard]] bool has_single_input() const {
    return ((operands[first_input + Slots].data == operands[first_input].data) && ...);
  }

  template <access Access>
  [[nodiscard]] TENWELD_DEVICE location locate(std::uint32_t step, std::uint32_t steps) const {
    if constexpr (Access == access::strided) {
      return shape.locate(step, steps);
    } else {
      return {step, steps, 0, 0, 0, 0, false};
    }
  }

  template <access Access>
  [[nodiscard]] TENWELD_DEVICE input_vecs load_inputs(const location& at) const {
    return {{load_input<Access, Inputs, length>(operands[first_input + Slots], shape, at)}...};
  }

  /// The first output at step `i` of a vec, not yet rounded for storing.
  TENWELD_NODISCARD TENWELD_DEVICE auto value_at(const input_vecs& vecs, int i) const {
    return item_at<0>(program.terms)
        .template evaluate<0>(typename on_vecs::template step_of<input_vecs>{vecs, i})
        .value;
  }

  template <access Access>
  TENWELD_DEVICE void compute_and_store(const input_vecs& vecs, const location& at) const {
    const auto results = on_vecs::compute(program, vecs);
    (store<Access>(operands[Os], shape, at, item_at<Os>(results)), ...);
  }

  /// All that a dense loop needs. Small parameters launch faster.
  struct dense_form {
    Program program;
    std::byte* data[Program::operand_count];
    std::uint32_t size;

    template <access Access>
      requires(Access != access::strided)
    TENWELD_DEVICE void compute(const location& at) const {
      const auto results = on_vecs::compute(program, load_inputs<Access>(at));
      (store<Access>(operand(Os), {}, at, item_at<Os>(results)), ...);
    }

   private:
    [[nodiscard]] TENWELD_DEVICE device_operand operand(int k) const {
      device_operand x;
      x.data = data[k];
      return x;
    }

    template <access Access>
    [[nodiscard]] TENWELD_DEVICE input_vecs load_inputs(const location& at) const {
      if constexpr (Access == access::single) {
        const auto only = load<Access, largest(0, int{sizeof(Inputs)}...), length>(operand(first_input), {}, at);
        return {{vec_of<Inputs>(only)}...};
      } else {
        return {{load_input<Access, Inputs, length>(operand(first_input + Slots), {}, at)}...};
      }
    }
  };

  [[nodiscard]] dense_form as_dense() const {
    return {program, {operands[Os].data..., operands[first_input + Slots].data...}, shape.size};
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
