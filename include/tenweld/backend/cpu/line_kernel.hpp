// The only loop that is compiled for each expression: whole packs, from and to contiguous memory. Every element goes
// through it, so a value does not depend on its position or on the strides.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/copy_plane.hpp"
#include "tenweld/backend/cpu/far_memory.hpp"
#include "tenweld/backend/cpu/math/math.hpp"
#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/backend/cpu/simd/short_floats.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/expr/terms.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace simd {

/// Reads elements of type T as the type that they are computed in.
template <class T, class L>
TENWELD_INLINE pack<compute_t<T>, L> load_elements(const void* source) {
  if constexpr (std::same_as<T, bool>) {
    return convert<typename L::mask_lane>(load_elements<std::uint8_t, L>(source)) != 0;
  } else if constexpr (short_floating<T>) {
    return decode<T>(load_elements<std::uint16_t, L>(source));
  } else {
    return pack<T, L>(reg<T, L::count>::load(source));
  }
}

/// For each number of N bits, a byte for each bit.
template <int N>
struct spread_bits {
  std::uint8_t bytes[1 << N][N] = {};

  constexpr spread_bits() {
    for (int bits = 0; bits < 1 << N; ++bits) {
      for (int i = 0; i < N; ++i) bytes[bits][i] = static_cast<std::uint8_t>(bits >> i & 1);
    }
  }
};

/// A register of values as elements of type T lie in memory.
template <class T, class L>
TENWELD_INLINE auto as_elements(const pack<compute_t<T>, L>& values) {
  if constexpr (std::same_as<T, bool> && L::isa::has_mask_registers && L::count == 16) {
    return L::isa::bytes_of_mask(values.value);
  } else if constexpr (std::same_as<T, bool> && L::isa::has_signs && !L::isa::has_mask_registers &&
                       sizeof(typename L::mask_lane) >= 4) {
    static constexpr spread_bits<L::count> table;
    return reg<std::uint8_t, L::count>::load(table.bytes[L::isa::signs(values.value)]);
  } else if constexpr (std::same_as<T, bool>) {
    return convert<std::uint8_t>(values).value;
  } else if constexpr (short_floating<T>) {
    return encode<T>(values).value;
  } else {
    return values.value;
  }
}

template <class Result, class... Args, class F, class L, class... Ts>
TENWELD_INLINE pack<compute_t<Result>, L> call_on_lanes(const F& f, const pack<Ts, L>&... xs) {
  return each_lane([&f](Ts... x) { return static_cast<compute_t<Result>>(f(static_cast<Args>(x)...)); }, xs...);
}

}  // namespace simd

namespace host {

/// The most that a pack of any instruction set holds.
inline constexpr std::int64_t pack_bytes = 64;

using line_signature = void(const void*, const plane*, std::int64_t, std::int64_t, const far_memory*);

/// Where a pack of each operand is: a program's Source and Sink. Programs share it, and so what they have in common.
template <class L, int Count, int Outputs, bool CanStream>
struct pack_position {
  template <class T>
  using value = simd::pack<T, L>;

  static constexpr bool can_stream = CanStream;

  std::byte* at[Count];
  bool streams;

  template <int Slot, class T>
  [[nodiscard]] TENWELD_INLINE auto read() const {
    using loaded = std::conditional_t<std::same_as<T, address_input>, std::int64_t, T>;
    return simd::load_elements<loaded, L>(at[Outputs + Slot]);
  }
  template <int Index, class T>
  TENWELD_INLINE void write(const value<compute_t<T>>& values) {
    const auto elements = simd::as_elements<T, L>(values);
    if constexpr (can_stream) {
      if (__builtin_expect(streams, 0)) return L::isa::stream(elements, at[Index]);
    }
    elements.store(at[Index]);
  }
};

/// A copy that no store can alias keeps its constants in registers.
template <class Program>
using local_program =
    std::conditional_t<std::is_trivially_copyable_v<Program> && sizeof(Program) <= 512, const Program, const Program&>;

struct repeater {
  /// Fills a pack in memory with one element, so that the loop need not know which operands repeat.
  template <class L, std::size_t Size>
  TENWELD_INLINE static std::byte* repeat(const std::byte* element, std::byte* pack) {
    unsigned_of_size<Size> bits = 0;
    __builtin_memcpy(&bits, element, Size);
    L::isa::template splat<L::count>(bits).store(pack);
    return pack;
  }
};

/// Each operand comes as a plane whose rows are contiguous. An input may instead repeat one element along a row.
/// `hints` is null for operands that fit the caches.
template <class Program, class Operands = typename Program::operands, class All = indices_below<Operands::size>>
struct line_kernel;

template <class Program, class... Ts, int... Ks>
struct line_kernel<Program, type_list<Ts...>, indices<Ks...>> : repeater {
  using signature = line_signature;
  static constexpr std::int64_t output_size = element_sizes<typename Program::operands>::values[0];

  template <class L>
  using position = pack_position<L, Program::operand_count, Program::outputs::size,
                                 L::isa::has_stream && Program::outputs::size == 1 && output_size * L::count >= 16>;

  /// A row is at least a pack long. Its last pack ends with it, and so may repeat steps of the one before.
  template <class Isa>
  TENWELD_INLINE static void run(const void* erased, const plane* planes, std::int64_t rows, std::int64_t columns,
                                 const far_memory* hints) {
    using L = simd::lanes<Isa, Isa::bytes / Program::widest>;
    local_program<Program> program = *static_cast<const Program*>(erased);
    alignas(pack_bytes) std::byte repeated[Program::operand_count][pack_bytes];
    const std::int64_t steps[] = {Ks < Program::outputs::size ? std::int64_t{sizeof(Ts)} * L::count
                                                              : planes[Ks].column_stride * L::count...};
    const bool streams = position<L>::can_stream && hints != nullptr && hints->streams;
    for (std::int64_t row = 0; row < rows; ++row) {
      position<L> here{
          {steps[Ks] != 0 ? planes[Ks].at(row, 0) : repeat<L, sizeof(Ts)>(planes[Ks].at(row, 0), repeated[Ks])...},
          streams};
      const std::byte* const last = here.at[0] + (columns - L::count) * output_size;
      while (true) {
        do {
          program.run(here, here);
          if (__builtin_expect(hints != nullptr, 0)) {
            ((Ks == 0 && here.streams ? void() : simd::prefetch(here.at[Ks], hints->ahead[Ks])), ...);
          }
          ((here.at[Ks] += steps[Ks]), ...);
          asm("" : "+r"(here.at[0]));  // or g++ works out again, for every row, where the pointers end
        } while (here.at[0] <= last);
        if (here.at[0] == last + L::count * output_size) break;
        const std::int64_t excess = (here.at[0] - last) / output_size;
        ((here.at[Ks] -= steps[Ks] != 0 ? excess * std::int64_t{sizeof(Ts)} : 0), ...);
      }
    }
  }
};

/// A program with its type erased, so that the code that feeds it is compiled once.
struct compiled_program {
  line_signature* run;
  const void* program;
  const copy_plane_function* copiers;  ///< one for each operand
  const std::int64_t* sizes;           ///< of each operand's values
  int output_count;
  int operand_count;
  std::int64_t lanes;
  std::int64_t bytes;        ///< of all operands at one step
  std::int64_t picoseconds;  ///< an element, roughly
  bool is_copy;
};

/// Reading a bool turns any other byte into 1, so that is more than a copy.
template <class Program>
inline constexpr bool is_copy = false;
template <class T>
inline constexpr bool is_copy<program<input<T>>> = !std::same_as<T, bool>;

/// All that is known of a program's type. As data, it costs the compiler less than code would.
struct program_facts {
  simd::entry_points<line_signature> entries;
  int widest_shift;           ///< log2 of the bytes of its widest value
  compiled_program compiled;  ///< but for what depends on the CPU or on the program's constants
};

template <class Program, class Operands = typename Program::operands>
inline constexpr program_facts facts_of{};
template <class Program, class... Ts>
inline constexpr program_facts facts_of<Program, type_list<Ts...>>{
    simd::entries_of<line_kernel<Program>>,
    std::countr_zero(unsigned{Program::widest}),
    {nullptr, nullptr, plane_copiers<Ts...>, element_sizes<type_list<Ts...>>::values, Program::outputs::size,
     Program::operand_count, 0, (std::int64_t{sizeof(Ts)} + ...),
     (std::int64_t{sizeof(Ts)} + ...) * cpu_tuning::picoseconds_per_byte +
         Program::cost* cpu_tuning::picoseconds_per_instruction,
     is_copy<Program>}};

/// A borrowed program of any type.
struct erased_program {
  const program_facts* facts;
  const void* code;
};

[[gnu::noinline]] inline compiled_program compile(erased_program erased) {
  compiled_program result = erased.facts->compiled;
  result.run = erased.facts->entries.at(simd::vector_bytes());
  result.program = erased.code;
  result.lanes = simd::vector_bytes() >> erased.facts->widest_shift;
  return result;
}

/// Borrows `code`.
template <class Program>
compiled_program compile(const Program& code) {
  return compile(erased_program{&facts_of<Program>, &code});
}

}  // namespace host
}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
